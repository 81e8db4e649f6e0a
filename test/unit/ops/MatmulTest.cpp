// Matrix products through cuBLASLt's stand-in, against plain loops.

#include "test/unit/ops/LibraryFixture.h"

#include <numbers>

namespace raddle::test {
namespace {

using enum format::ElementType;
using format::MatmulCall;

struct Problem {
  Layout lhs = {{2, 3, 5}, {15, 5, 1}};
  Layout rhs = {{2, 5, 7}, {35, 7, 1}};
  Layout result = {{2, 3, 7}, {21, 7, 1}};
  std::optional<Layout> addend, bias;
  MatmulCall::Activation activation = MatmulCall::NONE;
  format::ElementType type = F32;
  format::ElementType resultType = type;
};

class MatmulTest : public LibraryTest {
protected:
  void describe(const Problem &problem) {
    MatmulCall &call = *kernel.mutable_matmul();
    call.Clear();
    call.set_activation(problem.activation);
    lhs = bind(call.mutable_lhs(), problem.type, problem.lhs);
    rhs = bind(call.mutable_rhs(), problem.type, problem.rhs);
    result = bind(call.mutable_result(), problem.resultType, problem.result);
    if (problem.addend)
      addend = bind(call.mutable_addend(), problem.resultType, *problem.addend);
    if (problem.bias)
      bias = bind(call.mutable_bias(), problem.resultType, *problem.bias);
  }

  void check(const Problem &problem) {
    describe(problem);
    expectResult(result, [&](const Index &at) {
      double x = (problem.addend ? addend(at) : 0) +
                 (problem.bias ? bias({at[2]}) : 0);
      for (int64_t k = 0; k < lhs.shape[2]; ++k)
        x += lhs({at[0], at[1], k}) * rhs({at[0], k, at[2]});
      if (problem.activation == MatmulCall::GELU_TANH)
        return x / 2 *
               (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                              (x + 0.044715 * x * x * x)));
      return problem.activation == MatmulCall::RELU ? std::max(x, 0.0) : x;
    });
  }

  bool refuses(const Problem &problem) {
    describe(problem);
    return !prepare();
  }

  Array lhs, rhs, result, addend, bias;
};

TEST_F(MatmulTest, AnyOperandMayBeTransposedPaddedAndMisaligned) {
  for (auto type : {F32, F16, BF16})
    for (const Index &lhs : {Index{31, 6, 1}, Index{31, 1, 4}})
      for (const Index &rhs : {Index{50, 9, 1}, Index{0, 1, 5}})
        for (const Index &result : {Index{7, 14, 1}, Index{29, 1, 4}})
          check({.lhs = {{2, 3, 5}, lhs, 1},
                 .rhs = {{2, 5, 7}, rhs, 2},
                 .result = {{2, 3, 7}, result, 3},
                 .type = type});
}

TEST_F(MatmulTest, ActivationFollowsTheAddendAndTheBias) {
  Layout addend = {{2, 3, 7}, {40, 9, 1}, 1};
  Layout bias = {{7}, {1}, 3};
  for (auto type : {F32, BF16})
    for (auto activation :
         {MatmulCall::NONE, MatmulCall::RELU, MatmulCall::GELU_TANH}) {
      check({.activation = activation, .type = type});
      check({.bias = bias, .activation = activation, .type = type});
      check({.addend = addend,
             .bias = bias,
             .activation = activation,
             .type = type});
    }
}

TEST_F(MatmulTest, AddendMayRepeatOverRowsOrBatches) {
  check({.addend = Layout{{2, 3, 7}, {7, 0, 1}}});
  check({.addend = Layout{{2, 3, 7}, {0, 7, 1}}});
}

TEST_F(MatmulTest, HalfFactorsMayGiveF32) {
  check({.type = BF16, .resultType = F32});
}

TEST_F(MatmulTest, StridesOfUnitExtentsAreIgnored) {
  for (int64_t any : {0, 1, 999})
    forEachIndex({2, 2, 2}, [&](const Index &isUnit) {
      int64_t m = isUnit[0] ? 1 : 3;
      int64_t k = isUnit[1] ? 1 : 5;
      int64_t n = isUnit[2] ? 1 : 7;
      auto matrix = [&](int64_t rows, int64_t columns) {
        return Layout{{1, rows, columns},
                      {any, rows == 1 ? any : 8, columns == 1 ? any : 1}};
      };
      check({matrix(m, k), matrix(k, n), matrix(m, n), matrix(m, n),
             Layout{{n}, {n == 1 ? any : 1}}});
    });
}

TEST_F(MatmulTest, WhatCublasLtCannotExpressIsRefused) {
  EXPECT_TRUE(refuses({.type = I32}));
  EXPECT_TRUE(refuses({.type = F32, .resultType = BF16}));
  EXPECT_TRUE(refuses({.lhs = {{2, 3, 5}, {30, 10, 2}}}));
  EXPECT_TRUE(refuses({.lhs = {{2, 3, 5}, {5, 0, 1}}}));
  EXPECT_TRUE(
      refuses({.lhs = {{2, 3, 0}, {0, 0, 1}}, .rhs = {{2, 0, 7}, {0, 7, 1}}}));
  EXPECT_TRUE(refuses({.addend = Layout{{2, 3, 7}, {21, 1, 3}}}));
  EXPECT_TRUE(refuses({.bias = Layout{{7}, {2}}}));
  EXPECT_TRUE(
      refuses({.result = {{2, 3, 7}, {21, 1, 3}}, .bias = Layout{{7}, {1}}}));
}

TEST_F(MatmulTest, ChoiceIsSharedOnlyBetweenEqualAlignments) {
  Layout matrix = {{1, 4, 4}, {0, 4, 1}};
  describe({matrix, matrix, matrix, matrix, Layout{{4}, {1}}});
  auto aligned = prepare();
  for (void *&buffer : buffers) {
    buffer = static_cast<std::byte *>(workspace) + 256;
    EXPECT_EQ(prepare(), aligned);
    buffer = static_cast<std::byte *>(workspace) + 4;
    EXPECT_NE(prepare(), aligned);
    EXPECT_THAT(aligned->enqueue(buffers, workspace, gpu.stream),
                FailsWith(Code::Unsupported, "cublasLtMatmul failed with "
                                             "CUBLAS_STATUS_NOT_SUPPORTED"));
    buffer = workspace;
  }
}

TEST_F(MatmulTest, CacheForgetsOldShapes) {
  describe({});
  std::weak_ptr first = prepare();
  for (int count = 0; count < 5000 && !first.expired(); ++count) {
    ++sizes[kernel.matmul().lhs().strides(0)];
    prepare();
  }
  EXPECT_TRUE(first.expired());
}

TEST_F(MatmulTest, OtherFailuresNameTheFunctionAndStatus) {
  describe({.rhs = {{2, 4, 7}, {28, 7, 1}}});
  EXPECT_THAT(libraries->prepare({kernel, sizes, buffers}),
              FailsWith(Code::Internal, "cublasLtMatmulAlgoGetHeuristic failed "
                                        "with CUBLAS_STATUS_INVALID_VALUE"));
}

TEST_F(MatmulTest, MissingLibraryIsAnErrorAndNoRefusal) {
  describe({});
  libraries = ops::Libraries::create(
      [](const char *library, const char *) -> Result<void *> {
        return Error(Code::Unsupported, "no ", library);
      },
      90);
  EXPECT_THAT(libraries->prepare({kernel, sizes, buffers}),
              FailsWith(Code::Unsupported, "no libcublasLt.so.13"));
}

TEST_F(MatmulTest, OperandBeyondItsAllocationFaults) {
  describe({});
  sizes[kernel.matmul().result().strides(0)] += 1000;
  EXPECT_THAT(prepare()->enqueue(buffers, workspace, gpu.stream), IsOk());
  EXPECT_THAT(raddle::describe(cuStreamSynchronize(gpu.stream)),
              HasSubstr("cuBLASLt's D"));
}

} // namespace
} // namespace raddle::test
