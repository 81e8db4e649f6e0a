// Tests `raddle checkpoint`.

#include "runtime/format/Safetensors.h"
#include "test/unit/checkpoint/TestJob.h"

#include <nlohmann/json.hpp>
#include <sys/wait.h>

namespace raddle::test {
namespace {

using nlohmann::json;

class CheckpointCommandTest : public JobTest {
protected:
  /// Runs in the test's folder, and returns the exit status.
  int run(const std::string &arguments) {
    int status = std::system(joinText("cd ", folder, " && '", RADDLE_PROGRAM,
                                      "' checkpoint ", arguments, " >out 2>err")
                                 .c_str());
    out = readText(path("out"));
    err = readText(path("err"));
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  void expectExported(int64_t step) {
    EXPECT_THAT(readText(path("w")),
                HasSubstr(R"("__metadata__":{"format":"pt"})"));
    auto file = take(format::SafetensorsFile::open(path("w")));
    std::map<std::string_view, format::TensorView> tensors;
    for (const format::TensorView &tensor : file.tensors())
      tensors[tensor.name] = tensor;
    EXPECT_EQ(tensors.size(), 4);
    EXPECT_THAT(tensors.at("nothing").shape, ElementsAre(0, 4));
    EXPECT_EQ(valuesOf<float>(tensors.at("scale").bytes),
              expected(step, {kScalar}));
    for (const char *name : {"embed::w@0", "head.w"}) {
      EXPECT_EQ(tensors.at(name).type, format::F16);
      std::vector<float> values;
      for (auto value : valuesOf<format::Float16>(tensors.at(name).bytes))
        values.push_back(static_cast<float>(value));
      EXPECT_EQ(values, expected(step, {kMatrix, Variable::TENSOR,
                                        Box::whole({kRows, kColumns})}));
    }
  }

  std::string out;
  std::string err;
};

TEST_F(CheckpointCommandTest, ListWorksWhileAJobHoldsTheFolder) {
  ASSERT_EQ(run("list . --json"), 0) << err;
  EXPECT_EQ(json::parse(out), json::array());
  saveSteps({2, 4});
  Folder job = openFolder();
  std::filesystem::remove(fileOf(2, shardNameOf(0)));
  ASSERT_EQ(run("list . --json"), 0) << err;
  json rows = json::parse(out);
  ASSERT_EQ(rows.size(), 2);
  EXPECT_THAT(rows[0].at("error").get<std::string>(), HasSubstr("is missing"));
  EXPECT_EQ(rows[1].at("step"), 4);
  EXPECT_EQ(rows[1].at("path"), "./step-00000004");
  ASSERT_EQ(run("list ."), 0) << err;
  EXPECT_THAT(out, HasSubstr("in 2 shard(s), adamw, ./step-00000004\n"));
}

TEST_F(CheckpointCommandTest, VerifyFailsIfAnyIsDamaged) {
  saveSteps({2, 4});
  EXPECT_EQ(run("verify ."), 0) << err;
  flipBit(fileOf(2, shardNameOf(1)), 999);
  EXPECT_EQ(run("verify . --json"), 1);
  EXPECT_THAT(err, HasSubstr("shard-00001.safetensors does not match"));
  json rows = json::parse(out);
  EXPECT_EQ(rows.at(0).at("good"), false);
  EXPECT_EQ(rows.at(1).at("good"), true);
  EXPECT_EQ(run("verify . --step 4"), 0) << err;
  EXPECT_THAT(out, testing::StartsWith("step 4: good"));
}

TEST_F(CheckpointCommandTest, ExportWritesTheNewestGoodOrTheChosenStep) {
  saveSteps({0, 2, 4});
  flipBit(fileOf(4, shardNameOf(1)), 999);
  ASSERT_EQ(run("export . -o w"), 0) << err;
  EXPECT_THAT(err, HasSubstr("using step 2 instead"));
  expectExported(2);
  ASSERT_EQ(run("export . -o w --step 0"), 0) << err;
  EXPECT_EQ(run("export . -o w --step 4"), 1);
  EXPECT_EQ(run("export . -o w --step 3"), 1);
  EXPECT_THAT(err, HasSubstr("its steps are [0, 2, 4]"));
  expectExported(0);
}

TEST_F(CheckpointCommandTest, BadArgumentsAreRefused) {
  for (const char *arguments : {"", "list", "export .", "verify . --step x"})
    EXPECT_EQ(run(arguments), 2) << arguments;
  for (const char *arguments : {"verify .", "export . -o w"}) {
    EXPECT_EQ(run(arguments), 1);
    EXPECT_THAT(err, HasSubstr("holds no checkpoint"));
  }
  EXPECT_EQ(run("list absent"), 1);
  EXPECT_THAT(err, HasSubstr("absent: No such file"));
}

} // namespace
} // namespace raddle::test
