// Tests training jobs through the C API, on a hand-built plan.

#include "raddle/raddle.h"
#include "runtime/checkpoint/Catalog.h"
#include "test/unit/runtime/TestPlan.h"

#include <csignal>
#include <nlohmann/json.hpp>
#include <sys/wait.h>

namespace raddle::test {
namespace {
using namespace format;
using Options = std::map<std::string, std::string>;

constexpr const char *kEndless = "1000000000";

/// The parameter is the number of devices. Each step has one row `x`. The loss
/// is (x - w)^2, and the update is w += lr * (x - w), from w = 0.
class TrainingJobTest : public FolderTest,
                        public testing::WithParamInterface<int> {
protected:
  void SetUp() override { writePlan("squaredError"); }

  void writePlan(const char *lossKernel) {
    TestPlan plan(path("m.plan"), {GetParam()});
    uint32_t one = plan.constant(1);
    uint32_t four = plan.constant(4);
    auto input = [&](Port::Setting setting, std::vector<uint32_t> shape = {}) {
      Buffer buffer = plan.input(joinText("in", setting), F64, shape);
      plan.manifest.mutable_inputs()->rbegin()->set_setting(setting);
      return buffer;
    };
    auto output = [&](Port::Setting setting, std::vector<uint32_t> shape = {}) {
      Buffer buffer = plan.output(joinText("out", setting), F64, shape);
      plan.manifest.mutable_outputs()->rbegin()->set_setting(setting);
      return buffer;
    };
    Buffer x = plan.input("x", F32, {one});
    plan.stateTensor("w", {0});
    Buffer w = plan.variable(Variable::TENSOR, one, plan.constant(0));
    plan.program().mutable_variables(0)->add_replica_axes(0);
    plan.launch(lossKernel, one, {x, w}, output(Port::LOSS));
    plan.launch("squaredError", one, {x, plan.floats({0})},
                output(Port::LOSS_WEIGHT));
    plan.launch("squaredError", one, {x, w}, output(Port::GRADIENT_NORM));
    plan.collective(Collective::ALL_REDUCE, 0, four, input(Port::VOTES, {four}),
                    output(Port::VOTES, {four}))
        .set_type(F64);
    *plan.program().mutable_evaluation() = plan.program().steps();
    plan.hook(Hook::COMMIT);
    plan.launch("approach", one, {x, input(Port::LEARNING_RATE), w}, w);
    plan.hook(Hook::CHECKPOINT);
    ASSERT_THAT(plan.finish(), IsOk());
    writeRows("rows", {8});
  }

  void TearDown() override {
    EXPECT_TRUE(waitpid(-1, nullptr, WNOHANG) < 0 && errno == ECHILD);
  }

  void writeRows(const std::string &name, const std::vector<float> &values) {
    ASSERT_THAT(writeTensors(path(name), {{"x", values}}), IsOk());
  }

  raddle_status train(Options given) {
    given.insert({{"data", path("rows")},
                  {"lr", "0.5"},
                  {"threads", "1"},
                  {"log", path("log")},
                  {"checkpoint", path("run")}});
    std::vector<raddle_train_option> options;
    for (const auto &[name, value] : given)
      options.push_back({name.c_str(), value.c_str()});
    static constexpr auto kSelf = [](void *context) {
      return static_cast<TrainingJobTest *>(context);
    };
    raddle_train_hooks hooks = {
        .struct_size = sizeof(hooks),
        .context = this,
        .after_step =
            [](void *context, const raddle_step *step) {
              kSelf(context)->losses.push_back(step->loss);
              return kSelf(context)->afterStep(step->step);
            },
        .after_evaluation =
            [](void *context, int64_t, double loss) {
              kSelf(context)->evaluations.push_back(loss);
              return 0;
            },
        .before_save =
            [](void *context, int64_t step, const char *folder) {
              kSelf(context)->saves += joinText("(", step);
              writeText(joinText(folder, "/mine"), joinText(step));
              return step == kSelf(context)->refusedSave ? 1 : 0;
            },
        .after_save =
            [](void *context, int64_t, const char *folder) {
              kSelf(context)->saves +=
                  readText(joinText(folder, "/mine")) + ")";
              return 0;
            }};
    return raddle_train(path("m.plan").c_str(), options.data(), options.size(),
                        &hooks);
  }

  std::vector<int64_t> savedSteps() const {
    std::vector<int64_t> steps;
    for (const auto &entry : take(checkpoint::listCheckpoints(path("run")))) {
      EXPECT_THAT(checkpoint::verify(entry), IsOk());
      steps.push_back(entry.step);
    }
    return steps;
  }

  pid_t lastWorker() const {
    std::ifstream log(path("log"));
    std::string line;
    for (int slot = 0; slot < GetParam(); ++slot)
      std::getline(log, line);
    return nlohmann::json::parse(line).at("pid");
  }

  std::function<int(int64_t step)> afterStep = [](int64_t) { return 0; };
  int64_t refusedSave = 0;
  std::vector<double> losses;
  std::vector<double> evaluations;
  /// "(" and the step before each save; the step and ")" after it.
  std::string saves;
};

TEST_P(TrainingJobTest, ResumesWhereItEnded) {
  writeRows("rows", {8, 8, 2});
  for (const char *steps : {"2", "4", "4"})
    ASSERT_EQ(train({{"steps", steps}}), RADDLE_OK) << raddle_last_error();
  EXPECT_THAT(losses, ElementsAre(64, 16, 16, 16));
  EXPECT_THAT(savedSteps(), ElementsAre(2, 4));
}

TEST_P(TrainingJobTest, HooksSurroundEverySave) {
  ASSERT_EQ(train({{"steps", "5"}, {"checkpoint-every", "2"}, {"keep", "2"}}),
            RADDLE_OK)
      << raddle_last_error();
  EXPECT_EQ(saves, "(22)(44)(55)");
  EXPECT_THAT(savedSteps(), ElementsAre(4, 5));
}

TEST_P(TrainingJobTest, RefusedSaveEndsTheJobAndLeavesNothing) {
  refusedSave = 2;
  EXPECT_EQ(train({{"steps", "3"}, {"checkpoint-every", "1"}}),
            RADDLE_INTERRUPTED);
  EXPECT_EQ(saves, "(11)(2");
  // The lock and one checkpoint.
  EXPECT_EQ(
      std::ranges::distance(std::filesystem::directory_iterator(path("run"))),
      2);
}

TEST_P(TrainingJobTest, HookStopsTheJobWhichSavesItsLastStep) {
  afterStep = [](int64_t step) { return step == 3; };
  EXPECT_EQ(train({{"steps", kEndless}}), RADDLE_INTERRUPTED);
  EXPECT_THAT(savedSteps(), ElementsAre(losses.size()));
}

TEST_P(TrainingJobTest, OneRanksVoteStopsAll) {
  afterStep = [&](int64_t step) {
    return step == 1 ? kill(lastWorker(), SIGTERM) : 0;
  };
  EXPECT_EQ(train({{"steps", kEndless}}), RADDLE_INTERRUPTED);
  EXPECT_THAT(savedSteps(), ElementsAre(losses.size()));
}

TEST_P(TrainingJobTest, EvaluationWeighsItsBatches) {
  writeRows("held", {1, 0, 2});
  ASSERT_EQ(
      train({{"steps", "2"}, {"eval-data", path("held")}, {"eval-every", "1"}}),
      RADDLE_OK)
      << raddle_last_error();
  EXPECT_THAT(losses, ElementsAre(64, 16));
  EXPECT_THAT(evaluations, ElementsAre((9 + 4 * 4) / 5.0, (25 + 4 * 16) / 5.0));
}

TEST_P(TrainingJobTest, NonFiniteStepIsNeitherLoggedNorSaved) {
  writeRows("rows", {8, 8, NAN});
  EXPECT_EQ(train({{"steps", "5"}}), RADDLE_INVALID_ARGUMENT);
  EXPECT_THAT(raddle_last_error(), HasSubstr("step 3 has a non-finite loss"));
  EXPECT_THAT(savedSteps(), ElementsAre(2));
  writeRows("rows", {8, 8, 8});
  ASSERT_EQ(train({{"steps", "3"}}), RADDLE_OK) << raddle_last_error();
  EXPECT_THAT(losses, ElementsAre(64, 16, 4));
}

TEST_P(TrainingJobTest, WeightsThatOverflowAreNotSaved) {
  EXPECT_EQ(train({{"steps", "1"}, {"lr", "1e38"}}), RADDLE_INVALID_ARGUMENT);
  EXPECT_THAT(raddle_last_error(), HasSubstr("cannot save step 1: 'w'"));
  EXPECT_THAT(savedSteps(), IsEmpty());
}

TEST_P(TrainingJobTest, LostWorkerIsBlamedAndReplaced) {
  for (auto [signal, cause] :
       {std::pair(SIGKILL, "SIGKILL"), {SIGSTOP, "stopped answering"}}) {
    std::filesystem::remove(path("log"));
    std::filesystem::remove_all(path("run"));
    bool hasStruck = false;
    afterStep = [&](int64_t) -> int {
      if (!std::exchange(hasStruck, true))
        return kill(lastWorker(), signal);
      return readText(path("log")).find("recovered") != std::string::npos;
    };
    EXPECT_EQ(train({{"steps", kEndless}, {"hang-timeout", "1"}}),
              RADDLE_INTERRUPTED);
    EXPECT_THAT(
        readText(path("log")),
        AllOf(HasSubstr(joinText("process ", lastWorker())), HasSubstr(cause)));
  }
}

TEST_P(TrainingJobTest, ReplayUndoesAWrongResult) {
  writePlan("flakyError");
  ASSERT_EQ(
      train({{"steps", "4"}, {"replay-every", "1"}, {"snapshot-every", "1"}}),
      RADDLE_OK)
      << raddle_last_error();
  EXPECT_THAT(losses, ElementsAre(64, 16, 4, 1));
  EXPECT_THAT(readText(path("log")), HasSubstr("when it replayed step 3"));
}

INSTANTIATE_TEST_SUITE_P(All, TrainingJobTest, testing::Values(1, 3));

} // namespace
} // namespace raddle::test
