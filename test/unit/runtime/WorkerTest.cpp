// Tests worker processes, and what happens when they fail.

#include "runtime/job/Process.h"
#include "runtime/job/Session.h"
#include "test/unit/runtime/TestPlan.h"

#include <csignal>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <thread>

namespace raddle::test {
namespace {
using namespace format;
using runtime::Session;

class WorkerTest : public FolderTest,
                   public testing::WithParamInterface<Target> {
protected:
  void SetUp() override { requireTarget(GetParam()); }

  void openLookUp(runtime::SessionOptions options = {}) {
    writeLookUpPlan(path("m.plan"), /*devices=*/3, GetParam());
    session = take(Session::open(path("m.plan"), options));
    workers = session->workerProcessIds();
  }

  Status run() {
    RADDLE_ASSIGN(auto outputs, session->run(viewsOf(lookUpInputs({1}))));
    EXPECT_THAT(valuesOf<float>(outputs[0].bytes), ElementsAre(12.5));
    return {};
  }

  /// Whether this process has no child, alive or dead.
  static bool isChildless() {
    return waitpid(-1, nullptr, WNOHANG) < 0 && errno == ECHILD;
  }

  std::unique_ptr<Session> session;
  std::vector<pid_t> workers;
};

TEST_P(WorkerTest, WorkersLastAsLongAsTheSession) {
  // Not merely as long as the thread that opened it.
  std::thread([&] { openLookUp(); }).join();
  std::filesystem::remove(path("m.plan"));
  ASSERT_THAT(run(), IsOk());
  ASSERT_THAT(run(), IsOk());
  EXPECT_EQ(workers.size(), 3U);
  EXPECT_EQ(session->workerProcessIds(), workers);
  session.reset();
  EXPECT_TRUE(isChildless());
}

TEST_P(WorkerTest, DeathIsReportedWithItsSignalAndThenRepaired) {
  openLookUp();
  for (auto [signal, name] :
       {std::pair(SIGKILL, "SIGKILL"), {SIGSEGV, "SIGSEGV"}}) {
    for (int victim : {0, 2}) {
      pid_t pid = session->workerProcessIds()[victim];
      rlimit noCoreFile = {};
      prlimit(pid, RLIMIT_CORE, &noCoreFile, nullptr);
      kill(pid, signal);
      Status status = run();
      ASSERT_THAT(status, FailsWith(Code::PeerLost, name));
      EXPECT_EQ(status.error().suspect(), victim);
      EXPECT_TRUE(isChildless());
      ASSERT_THAT(run(), IsOk());
    }
  }
}

TEST_P(WorkerTest, StoppedWorkerIsBlamed) {
  openLookUp({.hangTimeoutSeconds = 0.5});
  kill(workers[1], SIGSTOP);
  waitpid(workers[1], nullptr, WUNTRACED);
  Status status = run();
  ASSERT_THAT(status, FailsWith(Code::PeerLost, "stopped answering"));
  EXPECT_EQ(status.error().suspect(), 1);
  EXPECT_TRUE(isChildless());
}

TEST_P(WorkerTest, FaultOnOneRankIsTheReportedCause) {
  TestPlan plan(path("m.plan"), {2}, GetParam());
  uint32_t one = plan.constant(1);
  std::array<int64_t, 1> good = {0};
  std::array<int64_t, 1> bad = {41};
  Buffer row = plan.allocate(one);
  plan.launch(
      "lookUp", one,
      {plan.floats({1, 2, 3, 4}), plan.weight({bytesOf(good), bytesOf(bad)})},
      row);
  plan.collective(Collective::ALL_REDUCE, 0, one, row,
                  plan.output("y", F32, {}));
  ASSERT_THAT(plan.finish(), IsOk());
  session = take(Session::open(path("m.plan")));
  EXPECT_THAT(session->run({}), FailsWith(Code::InvalidArgument, "index 41"));
  EXPECT_TRUE(isChildless());
}

TEST_P(WorkerTest, FailureToLoadFailsTheOpening) {
  TestPlan plan(path("m.plan"), {2}, GetParam());
  plan.launch("warp-drive", plan.constant(1), {}, plan.allocate(0));
  ASSERT_THAT(plan.finish(), IsOk());
  EXPECT_THAT(Session::open(path("m.plan")),
              FailsWith(Code::Corrupt, "warp-drive"));
  EXPECT_TRUE(isChildless());
}

TEST_P(WorkerTest, RanksKnowTheirCoordinatesInRowMajorOrder) {
  TestPlan plan(path("m.plan"), {2, 3}, GetParam());
  plan.coordinate(0);
  plan.coordinate(1);
  Buffer own = plan.allocate(plan.constant(4));
  Buffer row = plan.allocate(plan.constant(12), {own});
  plan.launch("copySymbols", plan.constant(2), {}, own);
  auto gather = [&](int axis, int columns, int partColumns, const Buffer &read,
                    const Buffer &write) {
    Collective &collective = plan.collective(
        Collective::ALL_GATHER, axis, plan.constant(columns), read, write);
    collective.set_type(I64);
    collective.set_part_columns(plan.constant(partColumns));
  };
  gather(1, 6, 2, own, row);
  gather(0, 12, 6, row, plan.output("all", I64, {plan.constant(12)}));
  ASSERT_THAT(plan.finish(), IsOk());
  session = take(Session::open(path("m.plan")));
  EXPECT_THAT(valuesOf<int64_t>(take(session->run({}))[0].bytes),
              ElementsAre(0, 0, 0, 1, 0, 2, 1, 0, 1, 1, 1, 2));
}

using ProcessTest = FolderTest;

TEST_F(ProcessTest, SegmentsThatItLeavesBehindAreRemoved) {
  auto process = take(runtime::Process::spawn(
      {{"/bin/sh", "-c", "exec ipcmk -M 4096 > \"$0\"", path("id")}}));
  siginfo_t ending = {};
  ASSERT_EQ(waitid(P_PID, process.id(), &ending, WEXITED | WNOWAIT), 0);
  std::string said = readText(path("id"));
  int id = std::stoi(said.substr(said.rfind(' ')));
  shmid_ds segment = {};
  EXPECT_EQ(shmctl(id, IPC_STAT, &segment), 0);
  process.end();
  EXPECT_NE(shmctl(id, IPC_STAT, &segment), 0);
}

INSTANTIATE_TEST_SUITE_P(All, WorkerTest,
                         testing::Values(Target::Cpu, Target::EmulatedCuda),
                         testing::PrintToStringParamName());

} // namespace
} // namespace raddle::test
