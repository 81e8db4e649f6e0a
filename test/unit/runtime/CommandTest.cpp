// Tests the raddle command and the C example on hand-built plans.

#include "runtime/format/Safetensors.h"
#include "test/unit/runtime/TestPlan.h"

#include <nlohmann/json.hpp>
#include <set>
#include <sys/wait.h>

namespace raddle::test {
namespace {
using namespace format;
using namespace std::literals;
using nlohmann::json;
using testing::Not;

class CommandTest : public FolderTest {
protected:
  /// Runs a line in the test's folder, and returns its exit status.
  int shell(const std::string &line) {
    int status =
        std::system(joinText("cd ", folder, " && PATH=", buildFolder() / "bin",
                             ":\"$PATH\" && { ", line, "; } >stdout 2>stderr")
                        .c_str());
    out = readText(path("stdout"));
    err = readText(path("stderr"));
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  void prepare(int devices, const std::vector<int64_t> &ids = {0, 3}) {
    writeLookUpPlan(path("m.plan"), devices);
    ASSERT_THAT(writeTensors(path("in"), lookUpInputs(ids)), IsOk());
  }

  std::string out;
  std::string err;
};

TEST_F(CommandTest, RunWritesTheOutputs) {
  prepare(/*devices=*/2);
  ASSERT_EQ(shell("raddle run m.plan --input in --output=out --threads 3"), 0)
      << err;
  EXPECT_EQ(out + err, "");
  SafetensorsFile file = take(SafetensorsFile::open(path("out")));
  EXPECT_EQ(file.tensors().at(0).name, "y");
  EXPECT_THAT(valuesOf<float>(file.tensors().at(0).bytes),
              ElementsAre(3.5, 12.5));
}

TEST_F(CommandTest, TraceShowsEachRanksSteps) {
  for (auto [devices, line, runs] :
       {std::tuple(1, "raddle run m.plan -i in -o out --trace t.json", 1),
        {2, "raddle bench m.plan -i in --runs 20 --trace t.json", 3}}) {
    prepare(devices);
    ASSERT_EQ(shell(line), 0) << err;
    std::map<std::string, std::vector<int>> processesOf;
    json trace = json::parse(readText(path("t.json")));
    for (const json &event : trace["traceEvents"])
      if (event["ph"] == "X") {
        EXPECT_GE(event["ts"], 0);
        EXPECT_GE(event["dur"], 0);
        processesOf[event["name"]].push_back(event["pid"]);
      }
    for (const std::string &name :
         {"run"s, "lookUp"s, "wait"s,
          joinText("all-reduce of 8 bytes among ", devices)}) {
      const std::vector<int> &processes = processesOf[name];
      EXPECT_EQ(std::ssize(processes), devices * runs) << name;
      EXPECT_EQ(std::ssize(std::set(processes.begin(), processes.end())),
                devices);
    }
  }
  EXPECT_EQ(shell("raddle run m.plan -i in -o new --trace absent/t.json"), 1);
  EXPECT_THAT(listFolder(), Not(testing::Contains("new")));
}

TEST_F(CommandTest, OneDeviceLoadsNoUcx) {
  prepare(/*devices=*/1);
  ASSERT_EQ(shell("LD_DEBUG=files raddle run m.plan --input in --output out"),
            0);
  EXPECT_THAT(err, AllOf(HasSubstr("libc.so"), Not(HasSubstr("libuc"))));
}

TEST_F(CommandTest, FailureExitsWithOneAndKeepsTheOldOutput) {
  prepare(/*devices=*/2, {987654321});
  writeText(path("out"), "old");
  EXPECT_EQ(shell("raddle run m.plan --input in --output out"), 1);
  EXPECT_THAT(err, testing::StartsWith("raddle: error: index 987654321"));
  EXPECT_EQ(readText(path("out")), "old");
}

TEST_F(CommandTest, WrongUsageExitsWithTwo) {
  for (const char *line : {"raddle", "raddle frobnicate", "raddle run m.plan",
                           "raddle inspect m.plan --bogus",
                           "raddle bench m.plan --input in --runs 0",
                           "raddle bench m.plan --input in --threads x"}) {
    EXPECT_EQ(shell(line), 2) << line;
    EXPECT_EQ(out, "") << line;
    EXPECT_NE(err, "") << line;
  }
  EXPECT_EQ(shell("raddle --version"), 0);
  EXPECT_EQ(out, "raddle " RADDLE_VERSION "\n");
}

TEST_F(CommandTest, BenchPrintsOnlyJson) {
  prepare(/*devices=*/2);
  ASSERT_EQ(shell("raddle bench m.plan --input in --runs 4 --threads 2 --json"),
            0)
      << err;
  json report = json::parse(out);
  EXPECT_EQ(report["runs"], 4);
  EXPECT_EQ(report["devices"], 2);
  EXPECT_EQ(report["threads"], 2);
  EXPECT_LE(report["min_seconds"], report["median_seconds"]);
  EXPECT_LE(report["median_seconds"], report["max_seconds"]);
  EXPECT_GT(report["peak_resident_bytes"], 1 << 20);
  EXPECT_FALSE(report.contains("median_device_seconds"));
}

TEST_F(CommandTest, BenchReportsTheTimeOnAGpu) {
  if (requireTarget(Target::EmulatedCuda); IsSkipped())
    return;
  prepare(/*devices=*/2);
  writeLookUpPlan(path("m.plan"), /*devices=*/2, Target::EmulatedCuda);
  ASSERT_EQ(shell("raddle bench m.plan --input in --runs 2 --json"), 0) << err;
  json report = json::parse(out);
  EXPECT_TRUE(report["median_device_seconds"].is_number());
  EXPECT_EQ(report["library_fallbacks"], json::array());
}

TEST_F(CommandTest, InspectExtractsCudaCode) {
  TestPlan plan(path("m.plan"));
  CudaCode &code = *plan.manifest.mutable_cuda_code();
  code.set_chip("sm_80");
  code.set_ptx(plan.blob(bytesOf("the PTX"sv)));
  code.set_cubin(plan.blob(bytesOf("the cubin"sv)));
  plan.launch("add", plan.constant(1), {}, plan.allocate(0));
  ASSERT_THAT(plan.finish(), IsOk());

  ASSERT_EQ(shell("raddle inspect m.plan --json --extract code"), 0) << err;
  EXPECT_EQ(json::parse(out)["target"], "cuda:sm_80");
  EXPECT_EQ(readText(path("code/kernels.ptx")), "the PTX");
  EXPECT_EQ(readText(path("code/kernels.cubin")), "the cubin");
}

TEST_F(CommandTest, InspectCountsThroughRepeats) {
  TestPlan plan(path("m.plan"), {2});
  uint32_t n = plan.extent("n", 0, 0);
  Buffer x = plan.input("x", F32, {n, plan.constant(1)});
  Buffer y = plan.output("y", F32, {n});
  std::vector<float> one(1);
  std::vector<float> three(3);
  plan.floats({5});
  plan.manifest.mutable_weights(0)->set_is_parameter(false);
  plan.repeat({{plan.floats({2})},
               {plan.floats({2})},
               {plan.weight({bytesOf(one), bytesOf(three)})}},
              [&] {
                plan.launch("scale", n, {x, TestPlan::slot(0)}, y);
                plan.collective(Collective::ALL_REDUCE, 0, n, y, y);
              });
  for (auto [key, value] : {std::pair("tp", "2"), {"recompute", "none"}}) {
    ParallelSetting &setting = *plan.manifest.add_parallel();
    setting.set_key(key);
    setting.set_value(value);
  }
  ASSERT_THAT(plan.finish(), IsOk());

  ASSERT_EQ(shell("raddle inspect m.plan --json --verify --extract code/cpu"),
            0)
      << err;
  json report = json::parse(out);
  json expected =
      R"({"inputs": [{"name": "x", "dtype": "f32", "shape": ["n", 1]}], "devices": 2,
                      "parallel": {"tp": 2, "recompute": "none"}, "kernels": 1, "launches": 3,
                      "collectives": 3, "weight_bytes_per_device": 16})"_json;
  for (const auto &[key, value] : expected.items())
    EXPECT_EQ(report[key].dump(), value.dump()) << key;
  EXPECT_TRUE(readText(path("code/cpu/kernels.so")) ==
              readText(buildFolder() / "lib/libRaddleTestKernels.so"));

  ASSERT_EQ(shell("raddle inspect m.plan"), 0) << err;
  EXPECT_THAT(out, HasSubstr("x: f32[n, 1]"));
}

TEST_F(CommandTest, ExampleRunsAPlan) {
  prepare(/*devices=*/2);
  ASSERT_EQ(shell("raddle-c-example m.plan 3"), 0) << err;
  EXPECT_EQ(out, "y [3] 3 3 3\n");
}

} // namespace
} // namespace raddle::test
