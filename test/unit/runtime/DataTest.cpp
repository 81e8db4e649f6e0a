// Tests data files, the order of their rows, and prefetching.

#include "runtime/data/Prefetcher.h"
#include "test/unit/runtime/TestPlan.h"

#include <numeric>

namespace raddle::test {
namespace {
using namespace format;
using namespace runtime;
using Integers = std::vector<int64_t>;

constexpr int64_t kDynamic = -1;

class DataTest : public FolderTest {
protected:
  void addInput(const std::string &name, ElementType type, const Shape &shape) {
    Port &port = *manifest.add_inputs();
    port.set_name(name);
    port.set_type(type);
    for (int64_t extent : shape) {
      port.add_shape(manifest.sizes_size());
      Size &size = *manifest.add_sizes();
      size.set_kind(extent == kDynamic ? Size::SYMBOL : Size::CONSTANT);
      size.set_value(extent == kDynamic ? manifest.symbols_size() : extent);
      manifest.add_symbols()->set_name("n");
    }
  }

  void addLanguageInputs(const Shape &shape) {
    addInput("input_ids", I64, shape);
    addInput("attention_mask", F32, shape);
    addInput("labels", I64, shape);
  }

  Result<Dataset> open(const std::vector<Tensor> &tensors,
                       const DataOptions &options = {}) {
    RADDLE_TRY(writeTensors(path("data"), tensors));
    return Dataset::open(path("data"), manifest, options);
  }

  Result<Dataset> openBytes(const std::string &bytes,
                            const DataOptions &options) {
    writeText(path("data"), bytes);
    return Dataset::open(path("data"), manifest, options);
  }

  /// The u16 tokens 40000, 40001 and so on.
  static std::string tokens(int count) {
    std::vector<uint16_t> values(count);
    std::iota(values.begin(), values.end(), 40000);
    return {reinterpret_cast<char *>(values.data()), 2 * values.size()};
  }

  static std::string npy(const char *type, const char *shape, int count) {
    std::string header =
        joinText("{'descr': '", type, "', 'fortran_order': False, 'shape': (",
                 shape, "), }\n");
    return joinText("\x93NUMPY\x01", '\0', static_cast<char>(header.size()),
                    '\0', header, tokens(count));
  }

  template <typename T = int64_t>
  static std::vector<T> read(const Dataset &data, uint64_t position,
                             int input = 0) {
    TrainingBatch batch;
    EXPECT_THAT(data.read({data.rowCount()}, position, batch), IsOk());
    return valuesOf<T>(batch.tensors.at(input).bytes);
  }

  static constexpr IntegerType kU16 = {2, false};
  Manifest manifest;
};

TEST_F(DataTest, RowsAreReadByNameInOrderAndWrap) {
  addInput("y", F32, {2});
  addInput("ids", I64, {2, 2});
  Dataset data = take(open({{"ids", I64, {3, 2}, Integers{0, 1, 2, 3, 4, 5}},
                            {"unused", {9}},
                            {"y", {0.5, 1.5, 2.5}}}));
  EXPECT_THAT(read<float>(data, 0), ElementsAre(0.5, 1.5));
  EXPECT_THAT(read(data, 2, 1), ElementsAre(4, 5, 0, 1));
}

TEST_F(DataTest, IntegersConvertUnlessTheyDoNotFit) {
  addInput("x", I8, {1});
  Dataset data =
      take(open({{"x", I32, {3}, std::vector<int32_t>{-128, 127, 128}}}));
  EXPECT_THAT(read<int8_t>(data, 0), ElementsAre(-128));
  EXPECT_THAT(read<int8_t>(data, 1), ElementsAre(127));
  TrainingBatch batch;
  EXPECT_THAT(data.read({3}, 2, batch),
              FailsWith(Code::InvalidArgument, "row 2 of 'x': the value 128"));
}

TEST_F(DataTest, TensorsThatDoNotFitAreRefused) {
  addInput("x", F32, {2, 2});
  addInput("y", F32, {2});
  Tensor x("x", F32, {1, 2}, std::vector<float>(2));
  Tensor y("y", {1});
  EXPECT_THAT(open({x, y}), IsOk());
  EXPECT_THAT(open({x}), isRefusedFor("'y' is missing"));
  EXPECT_THAT(open({x, {"y", {1, 2}}}),
              isRefusedFor("has 2 rows, but 'x' has 1"));
  EXPECT_THAT(open({{"x", {1}}, y}), isRefusedFor("give it 2 dimension"));
  EXPECT_THAT(open({{"x", F32, {1, 1}, std::vector<float>(1)}, y}),
              isRefusedFor("dimension 1 must be 2"));
  EXPECT_THAT(open({x, {"y", I64, {1}, Integers{1}}}),
              isRefusedFor("convert it to f32"));
  EXPECT_THAT(open({{"x", F32, {0, 2}, Integers()}, {"y", {}}}),
              isRefusedFor("no rows"));
  EXPECT_THAT(open({x, y}, {.batchSize = 3}),
              isRefusedFor("fixes --batch-size at 2"));
  EXPECT_THAT(open({x, y}, {.sequenceLength = 1}),
              isRefusedFor("not cut to 1"));
}

TEST_F(DataTest, TokensAreCutIntoRowsWithTheirLabels) {
  addLanguageInputs({1, 2});
  Dataset same =
      take(openBytes(tokens(6), {.tokenType = kU16, .labels = Labels::Same}));
  EXPECT_EQ(same.rowCount(), 3U);
  EXPECT_EQ(same.batchTokens(), 2U);
  EXPECT_THAT(read(same, 1), ElementsAre(40002, 40003));
  EXPECT_THAT(read<float>(same, 1, 1), ElementsAre(1, 1));
  EXPECT_THAT(read(same, 1, 2), ElementsAre(40002, 40003));

  Dataset next = take(openBytes(npy("<u2", "6,", 6), {.labels = Labels::Next}));
  EXPECT_EQ(next.rowCount(), 2U);
  EXPECT_THAT(read(next, 1), ElementsAre(40002, 40003));
  EXPECT_THAT(read(next, 1, 2), ElementsAre(40003, 40004));
}

TEST_F(DataTest, NothingAboutATokenFileIsGuessed) {
  addLanguageInputs({kDynamic, kDynamic});
  DataOptions all = {1, 4, kU16, Labels::Next};
  EXPECT_THAT(openBytes(tokens(5), all), IsOk());
  auto without = [&](auto field) {
    DataOptions options = all;
    (options.*field).reset();
    return openBytes(tokens(5), options);
  };
  EXPECT_THAT(without(&DataOptions::batchSize),
              isRefusedFor("give --batch-size"));
  EXPECT_THAT(without(&DataOptions::sequenceLength),
              isRefusedFor("give --sequence-length"));
  EXPECT_THAT(without(&DataOptions::tokenType),
              isRefusedFor("give --token-type"));
  EXPECT_THAT(without(&DataOptions::labels), isRefusedFor("--labels same if"));
  EXPECT_THAT(openBytes(tokens(4), all), isRefusedFor("one row needs 5"));
  EXPECT_THAT(openBytes(tokens(5) + "x", all), isRefusedFor("no whole number"));
  EXPECT_THAT(openBytes(npy("<i2", "5,", 5), all),
              isRefusedFor("are i16, not u16"));
  EXPECT_THAT(openBytes(npy(">u2", "5,", 5), all),
              isRefusedFor("little-endian"));
  EXPECT_THAT(openBytes(npy("<u2", "1, 5", 5), all),
              isRefusedFor("one dimension"));
  std::string whole = npy("<u2", "5,", 5);
  for (size_t size = 6; size < whole.size(); ++size)
    EXPECT_THAT(openBytes(whole.substr(0, size), all),
                FailsWith(Code::Corrupt, path("data")));

  addInput("token_type_ids", I64, {kDynamic, kDynamic});
  EXPECT_THAT(openBytes(tokens(5), all),
              isRefusedFor("cannot fill 'token_type_ids'"));
}

TEST_F(DataTest, PrefetcherGivesTheBatchesInTurn) {
  addInput("x", I64, {2});
  Dataset data = take(open({{"x", I64, {3}, Integers{10, 11, 12}}}));
  Prefetcher batches(data, {3}, /*position=*/4);
  for (const Integers &expected : {Integers{11, 12}, {10, 11}, {12, 10}})
    EXPECT_EQ(valuesOf<int64_t>(take(batches.next())[0].bytes), expected);
}

std::vector<uint64_t> epochOf(const RowOrder &order, uint64_t epoch) {
  std::vector<uint64_t> rows;
  for (uint64_t place = 0; place < order.rowCount; ++place)
    rows.push_back(order.rowAt(epoch * order.rowCount + place));
  return rows;
}

TEST(RowOrderTest, EachEpochIsAnotherPermutation) {
  for (uint64_t count : {1, 2, 63, 64, 65, 1000}) {
    std::vector<uint64_t> rows = epochOf({count, 1}, 3);
    if (count > 2) {
      EXPECT_NE(rows, epochOf({count, 1}, 4));
      EXPECT_NE(rows, epochOf({count, 2}, 3));
    }
    std::ranges::sort(rows);
    EXPECT_EQ(rows, epochOf({count}, 0));
  }
}

TEST(RowOrderTest, EveryPermutationIsAboutAsLikely) {
  std::map<std::vector<uint64_t>, int> counts;
  for (int epoch = 0; epoch < 24 * 400; ++epoch)
    ++counts[epochOf({4, 0}, epoch)];
  EXPECT_EQ(counts.size(), 24U);
  for (const auto &[rows, count] : counts)
    EXPECT_NEAR(count, 400, 80); // Four standard deviations.
}

} // namespace
} // namespace raddle::test
