// Tests those that say which rank is at fault.

#include "runtime/job/recovery/Auditor.h"
#include "runtime/job/recovery/Stragglers.h"
#include "runtime/job/recovery/Watchdog.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {
using namespace runtime;
using Activity = Pulse::Activity;

/// Two ranks, and a timeout of 1 s.
class WatchdogTest : public testing::Test {
protected:
  WatchdogTest() {
    watchdog.watch(0);
    watchdog.watch(1);
  }

  /// Rank 0 waits for rank 1, which does what `beat` says ten times a second.
  std::optional<Watchdog::Verdict>
  watchFor(int seconds, const std::function<bool(Pulse &)> &beat) {
    for (int tick = 0; tick < 10 * seconds; ++tick) {
      watchdog.pass(0.1);
      waiter.workSeconds += 0.1;
      watchdog.hear(0, waiter);
      if (beat(other))
        watchdog.hear(1, other);
      if (auto verdict = watchdog.examine(/*isTraining=*/true))
        return verdict;
    }
    return std::nullopt;
  }

  static bool spin(Pulse &pulse) {
    pulse.workSeconds += 0.1;
    return true;
  }

  bool isExcused = false;
  Pulse waiter = {
      .step = 7, .activity = Activity::AwaitingPeer, .awaitedPeer = 1};
  Pulse other;
  Watchdog watchdog{1, [this](int) { return isExcused; }};
};

TEST_F(WatchdogTest, BlamesTheSilentRankAndNotItsWaiter) {
  auto verdict = watchFor(2, [](Pulse &) { return false; }).value();
  EXPECT_EQ(verdict.worker, 1);
  EXPECT_THAT(verdict.finding,
              AllOf(HasSubstr("stopped answering"),
                    HasSubstr("rank 0 was waiting for rank 1 in step 7")));
}

TEST_F(WatchdogTest, AHeartbeatDoesNotHideALoopThatStandsStill) {
  EXPECT_THAT(watchFor(2, [](Pulse &) { return true; }).value().finding,
              HasSubstr("its loop has not run"));
}

TEST_F(WatchdogTest, AnExcuseLastsOnlySoLong) {
  isExcused = true;
  EXPECT_FALSE(watchFor(50, [](Pulse &) { return false; }));
  EXPECT_EQ(watchFor(20, [](Pulse &) { return false; }).value().worker, 1);
}

TEST_F(WatchdogTest, ALongKernelIsAHangOnlyBesideTheSteps) {
  watchdog.noteStep(0.5);
  EXPECT_FALSE(watchFor(9, spin));
  EXPECT_THAT(watchFor(2, spin).value().finding, HasSubstr("with no progress"));
}

TEST_F(WatchdogTest, RanksThatAwaitEachOtherAreNotBlamed) {
  other.activity = Activity::AwaitingPeer;
  EXPECT_EQ(watchFor(2, spin).value().worker, std::nullopt);
}

TEST_F(WatchdogTest, ItsOwnPauseCountsAgainstNobody) {
  watchdog.pass(100);
  EXPECT_FALSE(watchdog.examine(true));
}

/// Each rank reports its hash of one group.
std::optional<Corruption> compare(Auditor &auditor, AuditRound round,
                                  const std::vector<uint64_t> &hashes) {
  std::optional<Corruption> found;
  for (int slot = 0; slot < std::ssize(hashes); ++slot) {
    EXPECT_FALSE(found);
    found =
        auditor.hear(slot, round, {{0, hashes[slot]}, {1U + slot, 99U + slot}});
  }
  return found;
}

TEST(AuditorTest, TheMajorityNamesTheSuspect) {
  Auditor auditor(3, 0);
  EXPECT_FALSE(compare(auditor, {0, 4}, {1, 1, 1}));
  Corruption found = compare(auditor, {1, 8}, {2, 5, 2}).value();
  EXPECT_EQ(found.suspect, 1);
  EXPECT_EQ(found.trustedStep, 4);
  EXPECT_EQ(found.step, 8);
}

TEST(AuditorTest, WithNoMajorityNobodyIsSuspected) {
  Auditor two(2, 0), three(3, 0);
  EXPECT_EQ(compare(two, {0, 4}, {1, 2}).value().suspect, std::nullopt);
  EXPECT_EQ(compare(three, {0, 4}, {1, 2, 3}).value().suspect, std::nullopt);
}

TEST(AuditorTest, StepsThatAreRedoneAreNotYetVerified) {
  Auditor auditor(2, 0);
  EXPECT_FALSE(compare(auditor, {0, 8}, {1, 1}));
  EXPECT_FALSE(auditor.hear(0, {1, 12}, {{0, 7}}));
  auditor.beginEpoch(5);
  EXPECT_EQ(auditor.verifiedStep(), 5);
  EXPECT_FALSE(compare(auditor, {1, 8}, {1, 1}));
}

/// Runs steps of a second, in which each rank works for its `busySeconds`.
std::vector<Stragglers::Finding> race(Stragglers &stragglers, int steps,
                                      const std::vector<double> &busySeconds) {
  std::vector<Stragglers::Finding> all;
  stragglers.beginEpoch();
  for (int step = 1; step <= steps; ++step) {
    for (int slot = 0; slot < std::ssize(busySeconds); ++slot)
      stragglers.hear(slot,
                      {.step = step, .busySeconds = step * busySeconds[slot]});
    std::ranges::copy(stragglers.noteStep(1), std::back_inserter(all));
  }
  return all;
}

TEST(StragglersTest, ARankIsComparedWithItsOwnStageAndNamedOnce) {
  Stragglers stragglers(4, 2);
  auto found = race(stragglers, 100, {0.25, 0.5, 0.9, 1});
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].slot, 1);
  EXPECT_DOUBLE_EQ(found[0].score, 2);
}

TEST(StragglersTest, AShortSpellIsForgiven) {
  Stragglers stragglers(2, 2);
  EXPECT_THAT(race(stragglers, 14, {0.1, 1}), IsEmpty());
}

} // namespace
} // namespace raddle::test
