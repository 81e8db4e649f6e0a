// Tests reading and writing safetensors files.

#include "runtime/format/Safetensors.h"
#include "test/unit/runtime/TestPlan.h"

namespace raddle::test {
namespace {
using namespace format;

class SafetensorsTest : public FolderTest {
protected:
  Result<SafetensorsFile> openWith(const std::string &header,
                                   const std::string &data) {
    uint64_t length = header.size();
    writeText(path("t"),
              std::string(reinterpret_cast<char *>(&length), sizeof(length)) +
                  header + data);
    return SafetensorsFile::open(path("t"));
  }
};

TEST_F(SafetensorsTest, RoundTripKeepsEveryTensorAligned) {
  std::vector<Tensor> tensors = {
      {"a \"flag\"", BOOL, {3}, std::vector<uint8_t>{1, 0, 1}},
      {"empty", F32, {2, 0}, std::vector<float>{}},
      {"scalar", F64, {}, std::vector<double>{2.5}}};
  ASSERT_THAT(writeTensors(path("t"), tensors), IsOk());

  SafetensorsFile file = take(SafetensorsFile::open(path("t")));
  ASSERT_EQ(file.tensors().size(), tensors.size());
  for (size_t index = 0; const TensorView &read : file.tensors()) {
    const Tensor &written = tensors[index++];
    EXPECT_EQ(read.name, written.name);
    EXPECT_EQ(read.type, written.type);
    EXPECT_THAT(written.shape, testing::ElementsAreArray(read.shape));
    EXPECT_TRUE(std::ranges::equal(read.bytes, written.bytes));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(read.bytes.data()) %
                  widthBytes(read.type),
              0U);
  }
}

TEST_F(SafetensorsTest, MetadataIsNoTensor) {
  SafetensorsFile file = take(openWith(
      R"({"__metadata__":{"a":"b"},"x":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}})",
      "AB"));
  ASSERT_EQ(file.tensors().size(), 1U);
  EXPECT_THAT(valuesOf<char>(file.tensors()[0].bytes), ElementsAre('B'));
}

TEST_F(SafetensorsTest, BadFilesAreExplained) {
  auto tensor = [&](const char *dtype, const char *shape, const char *offsets) {
    return openWith(joinText(R"({"x":{"dtype":")", dtype, R"(","shape":)",
                             shape, R"(,"data_offsets":)", offsets, "}}"),
                    "1234");
  };
  EXPECT_THAT(openWith("PK", ""),
              FailsWith(Code::Corrupt, path("t") + ": not a safetensors file"));
  EXPECT_THAT(openWith("{\"x\":", ""),
              FailsWith(Code::Corrupt, "not valid JSON"));
  EXPECT_THAT(openWith("{\"x\":3}", ""),
              FailsWith(Code::Corrupt, "tensor 'x' lacks"));
  EXPECT_THAT(tensor("F32", "[-1]", "[0,4]"),
              FailsWith(Code::Corrupt, "tensor 'x' lacks"));
  EXPECT_THAT(tensor("F32", "[2]", "[0,8]"),
              FailsWith(Code::Corrupt, "truncated within tensor 'x'"));
  EXPECT_THAT(tensor("F32", "[2]", "[0,4]"),
              FailsWith(Code::Corrupt, "does not match f32[2]"));
  EXPECT_THAT(tensor("F32", "[4294967296,4294967296]", "[0,0]"),
              FailsWith(Code::Corrupt, "does not match"));
  EXPECT_THAT(tensor("U32", "[1]", "[0,4]"),
              FailsWith(Code::Unsupported, "'x' has type U32"));
}

} // namespace
} // namespace raddle::test
