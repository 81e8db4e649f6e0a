// Tests the state machine against a host that only writes down its orders.

#include "runtime/job/recovery/Recovery.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {
using namespace runtime;
using namespace std::chrono_literals;

constexpr int kSlots = 2;
constexpr Standing kNewcomer = {};

/// The job has two slots, and has logged step 10.
class RecoveryTest : public testing::Test, public Recovery::Host {
protected:
  void SetUp() override {
    ASSERT_THAT(recovery.raiseEpoch(), IsOk());
    recover(kNewcomer, kNewcomer);
    trainUntil(10);
    orders.clear();
    logged.clear();
  }

  void trainUntil(int64_t last) {
    for (int64_t step = recovery.past().loggedStep + 1; step <= last; ++step)
      ASSERT_THAT(recovery.onStep({.step = step, .gradientNorm = 0.5}), IsOk());
  }

  void answerHalt(const Standing &first, const Standing &second) {
    ASSERT_THAT(recovery.onHalted(0, first), IsOk());
    ASSERT_THAT(recovery.onHalted(1, second), IsOk());
  }

  /// Answers every order in turn, until the ranks train or are halted again.
  void recover(const Standing &first, const Standing &second) {
    answerHalt(first, second);
    while (!recovery.isTraining() && orders.back() != "halt")
      if (orders.back() == "survey")
        ASSERT_THAT(recovery.onSurveyed(whole), IsOk());
      else if (orders.back() == "lend")
        recovery.onLent();
      else
        ASSERT_THAT(orders.back() == "deliver" ? recovery.onDelivered(delivers)
                                               : recovery.onReady(),
                    IsOk());
  }

  void loseSecond(const Standing &first) {
    ASSERT_THAT(recovery.onFault(1, "it died"), IsOk());
    recover(first, kNewcomer);
  }

  std::pair<RecoveryLevel, int64_t> source() const {
    return {resumed.level, resumed.step};
  }

  Recovery::Clock::time_point now() const override { return time; }
  Status halt(int64_t) override {
    orders.emplace_back("halt");
    return {};
  }
  void survey(int64_t trustedStep) override {
    std::erase_if(whole,
                  [&](Snapshot each) { return each.step > trustedStep; });
    orders.emplace_back("survey");
  }
  bool canLend(const std::vector<bool> &) const override { return hasReplicas; }
  void lend(const Recovery::Decision &decision) override {
    if (hasRoom)
      whole.insert(whole.begin(), {decision.step, decision.generation});
    orders.emplace_back("lend");
  }
  Result<std::optional<int64_t>> findCheckpointAfter(int64_t step) override {
    return saved > step ? saved : std::nullopt;
  }
  Status deliver(const Recovery::Decision &) override {
    orders.emplace_back("deliver");
    return {};
  }
  void resume(const Recovery::Decision &decision) override {
    resumed = decision;
    orders.emplace_back("resume");
  }
  bool hasLeavers() const override { return isLeaving; }
  void dismissLeavers() override {
    isLeaving = false;
    orders.emplace_back("dismiss");
  }
  void retire(int slot) override { retired.push_back(slot); }
  Status noteStep(const StepReport &report) override {
    logged.push_back(report.step);
    return {};
  }
  Status noteRecovered(const RecoveryReport &report) override {
    reports.push_back(report);
    return {};
  }

  Recovery::Clock::time_point time;
  bool hasReplicas = false, hasRoom = true, delivers = true, isLeaving = false;
  std::vector<Snapshot> whole;
  std::optional<int64_t> saved;

  std::vector<std::string> orders;
  std::vector<int64_t> logged;
  std::vector<int> retired;
  std::vector<RecoveryReport> reports;
  Recovery::Decision resumed;
  Recovery recovery{*this, kSlots, {}};
};

TEST_F(RecoveryTest, TheStartIsNoRecovery) {
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Weights, 0L));
  EXPECT_THAT(reports, IsEmpty());
}

TEST_F(RecoveryTest, RanksThatLostEachOtherKeepTheirState) {
  ASSERT_THAT(recovery.onFault(std::nullopt, "a link broke"), IsOk());
  time += 2s;
  recover({10}, {10});
  EXPECT_THAT(orders, ElementsAre("halt", "survey", "resume"));
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Rebuild, 10L));
  EXPECT_EQ(reports.at(0).seconds, 2);
}

TEST_F(RecoveryTest, ARankThatMissedTheCommitRollsForward) {
  ASSERT_THAT(recovery.onFault(std::nullopt, "a link broke"), IsOk());
  recover({10, /*canRollForward=*/true},
          {11, false, {.step = 11, .gradientNorm = 3}});
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Rebuild, 11L));
  EXPECT_EQ(resumed.gradientNorm, 3);
  EXPECT_THAT(logged, ElementsAre(11));
}

TEST_F(RecoveryTest, AStepThatOnlyTheVictimFinishedIsRedone) {
  hasReplicas = true;
  loseSecond({9});
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Replica, 9L));
  trainUntil(10);
  EXPECT_THAT(logged, ElementsAre(10));
}

TEST_F(RecoveryTest, AReplicaLendsWithoutTouchingTheNewestSnapshot) {
  hasReplicas = true;
  whole = {{8, 1}};
  loseSecond({10});
  EXPECT_THAT(orders, ElementsAre("halt", "survey", "lend", "survey", "deliver",
                                  "resume"));
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Replica, 10L));
  EXPECT_EQ(resumed.generation, 0);
  EXPECT_THAT(resumed.holders, ElementsAre(true, false));
}

TEST_F(RecoveryTest, TheNewerOfSnapshotAndCheckpointIsUsed) {
  whole = {{8, 1}, {6, 0}};
  saved = 5;
  loseSecond({10});
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Snapshot, 8L));
  trainUntil(12);
  saved = 9;
  loseSecond({12});
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Checkpoint, 9L));
}

TEST_F(RecoveryTest, ALoanWithNoRoomFallsBack) {
  hasReplicas = true;
  hasRoom = false;
  loseSecond({10});
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Weights, 0L));
}

TEST_F(RecoveryTest, ASnapshotThatCannotBeDeliveredFallsBack) {
  whole = {{10, 0}};
  saved = 4;
  delivers = false;
  loseSecond({10});
  recover({10}, kNewcomer);
  recover({10}, kNewcomer);
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Checkpoint, 4L));
}

TEST_F(RecoveryTest, AFaultDuringARecoveryStartsItAgain) {
  hasReplicas = true;
  ASSERT_THAT(recovery.onFault(1, "it died"), IsOk());
  answerHalt({10}, kNewcomer);
  ASSERT_THAT(recovery.onSurveyed({}), IsOk());
  whole.clear();
  time += 1s;
  ASSERT_THAT(recovery.onFault(0, "so did the lender"), IsOk());
  time += 1s;
  recover(kNewcomer, kNewcomer);
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Weights, 0L));
  ASSERT_EQ(reports.size(), 1);
  EXPECT_EQ(reports[0].seconds, 2);
}

TEST_F(RecoveryTest, CorruptionTaintsEveryRankAndLaterSnapshots) {
  hasReplicas = true;
  whole = {{10, 0}, {7, 1}};
  ASSERT_THAT(recovery.onCorruption(8, "replicas differ"), IsOk());
  recover({10}, {10});
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Snapshot, 7L));
  EXPECT_THAT(resumed.holders, ElementsAre(false, false));
}

TEST_F(RecoveryTest, ALeaverLendsItsStateFirst) {
  isLeaving = true;
  ASSERT_THAT(recovery.raiseEpoch(), IsOk());
  recover({10}, {10});
  EXPECT_THAT(orders, ElementsAre("halt", "survey", "lend", "survey", "dismiss",
                                  "halt"));
  recover({10}, kNewcomer);
  EXPECT_EQ(source(), std::pair(RecoveryLevel::Snapshot, 10L));
}

TEST_F(RecoveryTest, AFaultThatRepeatsRetiresItsDeviceAndThenEndsTheJob) {
  for (int count = 1; count < Recovery::kMaxRepeats; ++count) {
    EXPECT_THAT(retired, IsEmpty());
    loseSecond({10});
    trainUntil(10);
  }
  EXPECT_THAT(retired, ElementsAre(1));
  Status status = recovery.onFault(1, "it died");
  EXPECT_THAT(status,
              FailsWith(Code::PeerLost,
                        "after step 10, so the job has given up: it died"));
  EXPECT_EQ(status.error().suspect(), 1);
}

TEST_F(RecoveryTest, FaultsWithProgressBetweenThemNeverEndTheJob) {
  for (int64_t step = 10; step < 20; ++step) {
    trainUntil(step);
    ASSERT_THAT(recovery.onFault(1, "it died"), IsOk());
    answerHalt({step}, kNewcomer);
    ASSERT_THAT(recovery.onSurveyed({}), IsOk());
    loseSecond(kNewcomer); // Always at step 0.
  }
  EXPECT_THAT(retired, IsEmpty());
}

TEST_F(RecoveryTest, CorruptionThatRepeatsEndsTheJob) {
  for (int count = 1; count < Recovery::kMaxRepeats; ++count) {
    ASSERT_THAT(recovery.onCorruption(0, "replicas differ"), IsOk());
    recover({10}, {10});
    trainUntil(10);
  }
  EXPECT_THAT(recovery.onCorruption(0, "replicas differ"),
              FailsWith(Code::PeerLost, "replicas differ"));
}

} // namespace
} // namespace raddle::test
