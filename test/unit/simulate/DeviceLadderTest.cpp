// Tests the choice of device counts for smaller layouts.

#include "passes/simulate/DeviceLadder.h"

#include <algorithm>
#include <gtest/gtest.h>

namespace raddle::simulate {
namespace {

using Counts = std::vector<int64_t>;

TEST(DeviceLadderTest, StepsDownByWholeReplicas) {
  EXPECT_EQ(deviceLadder({.dp = 4}, 4, 1), Counts({1, 2, 3}));
  EXPECT_EQ(deviceLadder({.dp = 4, .tp = 2}, 8, 1), Counts({1, 2, 4, 6}));
  EXPECT_EQ(deviceLadder({.dp = 8, .ep = 4}, 8, 3), Counts({3, 4}));
}

TEST(DeviceLadderTest, OneReplicaStepsDownByStages) {
  EXPECT_EQ(deviceLadder({.tp = 8, .pp = 4}, 8, 8), Counts({8, 16, 24}));
}

TEST(DeviceLadderTest, HasARungForALostNode) {
  EXPECT_EQ(deviceLadder({.dp = 128}, 8, 100), Counts({100, 112, 120, 127}));
}

TEST(DeviceLadderTest, IsShortForALargeJob) {
  EXPECT_EQ(deviceLadder({.dp = 128, .tp = 8, .pp = 16}, 8, 128),
            Counts({128, 1024, 2048, 4096, 8192, 12288, 14336, 16256}));
}

TEST(DeviceLadderTest, RisesFromTheFewestToBelowTheWhole) {
  for (int64_t dp = 1; dp <= 9; ++dp)
    for (int64_t fewest = 1; fewest < 6 * dp; ++fewest) {
      Counts rungs = deviceLadder({.dp = dp, .tp = 2, .pp = 3}, 8, fewest);
      ASSERT_FALSE(rungs.empty());
      EXPECT_EQ(rungs.front(), fewest);
      EXPECT_LT(rungs.back(), 6 * dp);
      EXPECT_TRUE(std::ranges::is_sorted(rungs));
    }
  EXPECT_EQ(deviceLadder({.dp = 4}, 4, 4), Counts());
}

TEST(DeviceLadderTest, SurvivorsOfAMixedClusterHaveItsLeastMemory) {
  auto mixed = cluster::parseCluster("h100:8+a100-40:8");
  ASSERT_TRUE(mixed.ok());
  EXPECT_EQ(survivorsOf(*mixed, 12).str(), "a100-40:12");
}

} // namespace
} // namespace raddle::simulate
