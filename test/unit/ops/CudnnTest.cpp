// Attention and convolution through cuDNN's stand-in, against plain loops.

#include "test/unit/ops/LibraryFixture.h"

namespace raddle::test {
namespace {

using enum format::ElementType;

/// The queries, keys and values interleave, as one projection leaves them.
struct Attention {
  Layout query = {{2, 5, 4, 8}, {640, 128, 8, 1}};
  Layout key = {{2, 7, 2, 8}, {896, 128, 8, 1}, 32};
  Layout value = {{2, 7, 2, 16}, {896, 128, 16, 1}, 48};
  Layout result = {{2, 5, 4, 16}, {320, 16, 80, 1}};
  std::optional<Layout> bias;
  bool isCausal = false;
  format::ElementType type = F16;
};

Attention withHeadSize(int64_t size) {
  Layout layout = {{1, 3, 1, size}, {0, (size + 7) / 8 * 8, 0, 1}};
  return {layout, layout, layout, layout};
}

class AttentionTest : public LibraryTest {
protected:
  static constexpr double kScale = 0.7;

  void describe(const Attention &problem) {
    format::AttentionCall &call = *kernel.mutable_attention();
    call.Clear();
    call.set_scale(kScale);
    call.set_is_causal(problem.isCausal);
    query = bind(call.mutable_query(), problem.type, problem.query);
    key = bind(call.mutable_key(), problem.type, problem.key);
    value = bind(call.mutable_value(), problem.type, problem.value);
    result = bind(call.mutable_result(), problem.type, problem.result);
    if (problem.bias)
      bias = bind(call.mutable_bias(), problem.type, *problem.bias);
  }

  void check(const Attention &problem) {
    describe(problem);
    expectResult(result, [&](const Index &at) {
      int64_t keyHead = at[2] / (query.shape[2] / key.shape[2]);
      double total = 0;
      double sum = 0;
      for (int64_t j = 0; j < key.shape[1]; ++j) {
        double score = problem.bias ? bias({at[0], at[2], at[1], j}) : 0;
        for (int64_t f = 0; f < key.shape[3]; ++f)
          score += kScale * query({at[0], at[1], at[2], f}) *
                   key({at[0], j, keyHead, f});
        double weight = problem.isCausal && j > at[1] ? 0 : std::exp(score);
        total += weight;
        sum += weight * value({at[0], j, keyHead, at[3]});
      }
      return sum / total;
    });
  }

  bool refuses(const Attention &problem) {
    describe(problem);
    return !prepare();
  }

  Array query, key, value, result, bias;
};

TEST_F(AttentionTest, GroupedHeadsWithAnyMaskAndBias) {
  for (auto type : {F16, BF16})
    for (bool isCausal : {false, true}) {
      check({.isCausal = isCausal, .type = type});
      forEachIndex({2, 2, 2}, [&](const Index &varies) {
        Index strides = {140 * varies[0], 35 * varies[1], 7 * varies[2], 1};
        check({.bias = Layout{{2, 4, 5, 7}, strides},
               .isCausal = isCausal,
               .type = type});
      });
    }
}

TEST_F(AttentionTest, StridesOfUnitExtentsAreIgnored) {
  for (int64_t any : {0, 3}) {
    Layout query = {{1, 1, 1, 8}, {any, any, any, 1}};
    Layout key = {{1, 7, 1, 8}, {any, 8, any, 1}};
    check({query, key, key, query, Layout{{1, 1, 1, 7}, {any, any, any, 1}}});
  }
}

TEST_F(AttentionTest, HeadSizesAreMultiplesOfEightUpToTheChipsLimit) {
  check(withHeadSize(256));
  EXPECT_TRUE(refuses(withHeadSize(100)));
  EXPECT_TRUE(refuses(withHeadSize(264)));
  libraries = ops::Libraries::create(findStandIn, /*computeCapability=*/100);
  check(withHeadSize(128));
  EXPECT_TRUE(refuses(withHeadSize(136)));
}

TEST_F(AttentionTest, MisalignedOrScatteredOperandsAreRefused) {
  EXPECT_TRUE(refuses({.query = {{2, 5, 4, 8}, {640, 128, 8, 1}, 4}}));
  EXPECT_TRUE(refuses({.query = {{2, 5, 4, 8}, {640, 124, 8, 1}}}));
  EXPECT_TRUE(refuses({.query = {{2, 5, 4, 8}, {640, 128, 16, 2}}}));
  EXPECT_TRUE(refuses({.query = {{2, 5, 4, 8}, {0, 128, 8, 1}}}));
  EXPECT_TRUE(refuses({.bias = Layout{{2, 4, 5, 7}, {0, 0, 7, 1}, 1}}));
  EXPECT_TRUE(refuses({.bias = Layout{{2, 4, 5, 7}, {0, 0, 1, 5}}}));
}

TEST_F(AttentionTest, OneKeyIsRefused) {
  EXPECT_TRUE(refuses({.key = {{2, 1, 2, 8}, {16, 0, 8, 1}},
                       .value = {{2, 1, 2, 16}, {32, 0, 16, 1}}}));
}

TEST_F(AttentionTest, F32IsRefusedWithoutOpeningCudnn) {
  libraries = ops::Libraries::create(/*find=*/nullptr, 90);
  EXPECT_TRUE(refuses({.type = F32}));
}

TEST_F(AttentionTest, BrokenPromiseOfAlignmentIsAnError) {
  describe({});
  auto prepared = prepare();
  buffers[0] = static_cast<std::byte *>(workspace) + 8;
  EXPECT_THAT(
      prepared->enqueue(buffers, workspace, gpu.stream),
      FailsWith(Code::Internal,
                "cudnnBackendExecute failed with CUDNN_STATUS_BAD_PARAM:"
                " tensor 1 is not aligned to 16 bytes"));
}

/// A dense layout, whose unit extents have a stride of 0.
Layout dense(const Index &shape, bool isChannelsLast) {
  Index order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (isChannelsLast)
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  Layout layout = {shape, Index(shape.size())};
  for (int64_t stride = 1; int64_t dim : order) {
    layout.strides[dim] = shape[dim] == 1 ? 0 : stride;
    stride *= shape[dim];
  }
  return layout;
}

struct Convolution {
  Index input, filter, result, strides, dilations, padLow, padHigh;
  bool isChannelsLast = true;
  format::ElementType type = F32;
};

class ConvolutionTest : public LibraryTest {
protected:
  void describe(const Convolution &problem) {
    format::ConvolutionCall &call = *kernel.mutable_convolution();
    call.mutable_strides()->Assign(problem.strides.begin(),
                                   problem.strides.end());
    call.mutable_dilations()->Assign(problem.dilations.begin(),
                                     problem.dilations.end());
    call.mutable_pad_low()->Assign(problem.padLow.begin(),
                                   problem.padLow.end());
    call.mutable_pad_high()->Assign(problem.padHigh.begin(),
                                    problem.padHigh.end());
    call.set_groups(problem.input[1] / problem.filter[1]);
    input = bind(call.mutable_input(), problem.type,
                 dense(problem.input, problem.isChannelsLast));
    filter =
        bind(call.mutable_filter(), problem.type, dense(problem.filter, true));
    result =
        bind(call.mutable_result(), problem.type, dense(problem.result, true));
  }

  void check(const Convolution &problem) {
    describe(problem);
    Index taps = filter.shape;
    taps[0] = 1;
    int64_t filtersPerGroup = filter.shape[0] / kernel.convolution().groups();
    expectResult(result, [&](const Index &at) {
      double sum = 0;
      forEachIndex(taps, [&](Index tap) {
        tap[0] = at[1];
        Index source = {at[0], at[1] / filtersPerGroup * taps[1] + tap[1]};
        for (size_t dim = 0; dim < problem.strides.size(); ++dim) {
          source.push_back(at[dim + 2] * problem.strides[dim] +
                           tap[dim + 2] * problem.dilations[dim] -
                           problem.padLow[dim]);
          if (source.back() < 0 || source.back() >= input.shape[dim + 2])
            return;
        }
        sum += input(source) * filter(tap);
      });
      return sum;
    });
  }

  Array input, filter, result;
};

// clang-format off
TEST_F(ConvolutionTest, StridedDilatedGroupedAndUnevenlyPadded) {
  for (auto type : {F32, F16, BF16})
    for (bool isChannelsLast : {true, false})
      check({{2, 4, 7, 6}, {6, 2, 3, 2}, {2, 6, 4, 5}, {2, 1}, {1, 2}, {2, 0}, {1, 1},
             isChannelsLast, type});
}

TEST_F(ConvolutionTest, DepthwiseAndPointwise) {
  check({{1, 3, 4, 4}, {3, 1, 3, 3}, {1, 3, 4, 4}, {1, 1}, {1, 1}, {1, 1}, {1, 1}});
  check({{1, 3, 1, 1}, {5, 3, 1, 1}, {1, 5, 1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}});
}

TEST_F(ConvolutionTest, OneAndThreeDimensions) {
  for (bool isChannelsLast : {true, false}) {
    check({{2, 3, 9}, {4, 3, 3}, {2, 4, 5}, {2}, {1}, {2}, {0}, isChannelsLast});
    check({{1, 2, 3, 4, 5}, {3, 2, 2, 2, 2}, {1, 3, 2, 2, 5}, {1, 2, 1}, {1, 1, 1},
           {0, 0, 1}, {0, 0, 0}, isChannelsLast});
  }
}

TEST_F(ConvolutionTest, NegativePaddingAndOtherTypesAreRefused) {
  describe({{1, 2, 5}, {2, 2, 2}, {1, 2, 3}, {1}, {1}, {-1}, {0}});
  EXPECT_EQ(prepare(), nullptr);
  describe({{1, 2, 5}, {2, 2, 2}, {1, 2, 4}, {1}, {1}, {0}, {0}, true, F64});
  EXPECT_EQ(prepare(), nullptr);
}
// clang-format on

} // namespace
} // namespace raddle::test
