// Holds the search to one that simulates every layout.

#include "passes/simulate/WhatIf.h"
#include "test/unit/simulate/ToyModel.h"

#include <gtest/gtest.h>

#include <cmath>

namespace raddle::simulate {
namespace {

/// The toy model has no sequence to split.
ProfileSource sourceOf(const Profile &profile) {
  return [&](const Layout &layout) {
    bool isPossible = layout.cp == 1 && layout.sp == 0 &&
                      layout.chunks() <= std::ssize(profile.segments);
    return isPossible ? &profile : nullptr;
  };
}

/// The devices and the batch are powers of two. Infinite if nothing fits.
double bruteForceSeconds(const Job &job, const Profile &profile) {
  double best = INFINITY;
  int64_t devices = job.cluster.countDevices();
  auto tryVariants = [&](Layout layout) {
    for (layout.zero = 0; layout.zero <= 3; ++layout.zero)
      for (layout.recompute = 0; layout.recompute <= 2; ++layout.recompute)
        if (Simulation step = simulateLayout(job, profile, layout); step.fits())
          best = std::min(best, step.stepSeconds);
  };
  for (int64_t dp = 1; dp <= devices; dp *= 2)
    for (int64_t tp = 1; dp * tp <= devices; tp *= 2)
      for (int64_t count = 1; count * dp <= job.batch; count *= 2)
        for (Layout layout{.dp = dp,
                           .tp = tp,
                           .pp = devices / dp / tp,
                           .microbatches = count};
             sourceOf(profile)(layout) &&
             (layout.pp > 1 || layout.interleave == 1);
             ++layout.interleave)
          tryVariants(layout);
  return best;
}

TEST(Search, FindsWhatBruteForceFinds) {
  int feasible = 0;
  for (const char *machines : {"h100:4", "a100-40:16@25", "l40s:8",
                               "a100-80:8+h100:8", "a100-40:2+h200:6"})
    for (ToyModel model :
         {ToyModel{.layers = 7, .width = 1024},
          ToyModel{.layers = 12, .length = 16384},
          ToyModel{.layers = 16, .batch = 16, .width = 12288},
          ToyModel{.layers = 13, .batch = 64, .length = 128}}) {
      Job job = model.job(machines);
      Profile profile = model.profile();
      Simulation found = search(job, sourceOf(profile), {})->best;
      double best = bruteForceSeconds(job, profile);
      ASSERT_EQ(found.fits(), std::isfinite(best)) << machines;
      if (!found.fits())
        continue;
      ++feasible;
      EXPECT_LE(found.stepSeconds, best * 1.002)
          << machines << ", " << model.layers << " layers";
    }
  EXPECT_GE(feasible, 15);
}

TEST(Search, PinsAreBindingEvenWhereTheyAreSlower) {
  ToyModel model;
  Profile profile = model.profile();
  Pins pins;
  pins.pp = 3, pins.microbatches = 5, pins.recompute = kRecomputeFull;
  Layout layout =
      search(model.job("h100:6"), sourceOf(profile), pins)->best.layout;
  EXPECT_EQ(layout.pp, 3);
  EXPECT_EQ(layout.dp * layout.tp, 2);
  EXPECT_EQ(layout.microbatches, 5);
  EXPECT_EQ(layout.recompute, kRecomputeFull);
  pins.interleave = 3;
  EXPECT_FALSE(search(model.job("h100:6"), sourceOf(profile), pins));
}

TEST(Search, OneDeviceUsesNoTechniqueUntilMemoryDemandsIt) {
  auto choose = [](double length) {
    ToyModel model{.length = length};
    Profile profile = model.profile();
    return search(model.job("h100:1"), sourceOf(profile), {})->best;
  };
  EXPECT_EQ(choose(128).layout, Layout());
  Simulation tight = choose(16384);
  EXPECT_TRUE(tight.fits());
  EXPECT_GT(tight.layout.microbatches, 1);
}

TEST(Search, RunnersUpAreSlowerOrDoNotFit) {
  ToyModel model;
  Profile profile = model.profile();
  Choice choice = *search(model.job("h100:16"), sourceOf(profile), {});
  EXPECT_GE(choice.runnersUp.size(), 5u);
  for (const auto &[loser, reason] : choice.runnersUp) {
    EXPECT_EQ(loser.fits(), loser.stepSeconds >= choice.best.stepSeconds);
    EXPECT_NE(reason.find(loser.fits() ? "slower" : "memory"), reason.npos);
  }
}

TEST(WhatIf, FindsTheClusterThatHoldsAModel) {
  // 16 bytes for each parameter make 288 GiB.
  ToyModel model{.layers = 16, .width = 12288};
  Profile profile = model.profile();
  Job job = model.job("h100:1");
  EXPECT_FALSE(search(job, sourceOf(profile), {})->best.fits());
  EXPECT_EQ(findClusterThatFits(job, sourceOf(profile), {})->str(), "h100:4");
}

TEST(WhatIf, MoreDevicesAreFasterButLessEfficient) {
  ToyModel model{.batch = 64};
  Profile profile = model.profile();
  std::vector<ScalingPoint> points =
      traceScaling(model.job("h100:8"), sourceOf(profile), {});
  ASSERT_EQ(points.size(), 6u);
  EXPECT_EQ(points[0].efficiency, 1);
  for (size_t at = 1; at < points.size(); ++at) {
    EXPECT_EQ(points[at].devices, 2 * points[at - 1].devices);
    EXPECT_LT(points[at].stepSeconds, points[at - 1].stepSeconds);
    EXPECT_LT(points[at].efficiency, points[at - 1].efficiency);
  }
}

} // namespace
} // namespace raddle::simulate
