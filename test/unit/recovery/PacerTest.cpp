// Tests the intervals that a job chooses from what it measures.

#include "runtime/job/recovery/Pacer.h"
#include "test/unit/runtime/Fixture.h"

#include <cmath>

namespace raddle::test {
namespace {
using namespace runtime;

Intervals choose(const SnapshotLayout &layout, double failuresPerHour,
                 double stallSeconds) {
  Pacer pacer(layout, 2, failuresPerHour);
  pacer.noteStep(1);
  pacer.noteSnapshot(0.1);
  pacer.noteSave({.stallSeconds = stallSeconds, .seconds = stallSeconds});
  EXPECT_EQ(pacer.reconsider(), failuresPerHour != 0);
  EXPECT_FALSE(pacer.reconsider());
  return pacer.intervals();
}

SnapshotLayout replicated() {
  return SnapshotLayout({{.sizeBytes = 64, .replicas = {{0}, {1}}}});
}

TEST(PacerTest, WithNoFailureRateItSavesEveryTenMinutes) {
  EXPECT_EQ(choose(replicated(), 0, 1), (Intervals{600, 0}));
}

TEST(PacerTest, CheckpointsFollowYoungsFormula) {
  // Of 2 faults an hour, 4% need the checkpoint.
  for (double stallSeconds : {1.0, 16.0}) {
    double young = std::sqrt(2 * stallSeconds * 3600 / (2 * 0.04));
    EXPECT_NEAR(choose(replicated(), 1, stallSeconds).checkpointSeconds, young,
                0.15 * young);
  }
}

TEST(PacerTest, OnlyStateWithNoReplicaNeedsSnapshots) {
  SnapshotLayout sharded({{.sizeBytes = 64, .replicas = {{0}}},
                          {.sizeBytes = 64, .replicas = {{1}}}});
  EXPECT_EQ(choose(replicated(), 1, 1).snapshotSeconds, INFINITY);
  Intervals chosen = choose(sharded, 1, 1);
  EXPECT_LT(chosen.snapshotSeconds, chosen.checkpointSeconds / 5);
}

} // namespace
} // namespace raddle::test
