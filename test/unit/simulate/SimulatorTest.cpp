// Holds the simulator to the closed forms for bubbles and for memory.

#include "test/unit/simulate/ToyModel.h"

#include <gtest/gtest.h>

#include <cmath>

namespace raddle::simulate {
namespace {

/// With links that take no time, and memory enough for even stages.
Job instantJob(const ToyModel &model, int64_t devices) {
  Job job = model.job("h100:" + std::to_string(devices));
  cluster::NodeType &nodes = job.cluster.nodeTypes[0];
  nodes.inNode = nodes.betweenNodes = {.bytesPerSecond = INFINITY};
  nodes.device.memoryBytes = INFINITY;
  return job;
}

TEST(Simulator, TheBubbleIsThatOfTheClosedForm) {
  ToyModel model{.layers = 48, .batch = 48};
  for (int64_t stages : {2, 4, 8})
    for (int64_t interleave : {1, 2, 3})
      for (int64_t microbatches : {8, 16, 24}) {
        Breakdown seconds =
            simulateLayout(instantJob(model, stages), model.profile(),
                           {.pp = stages,
                            .microbatches = microbatches,
                            .interleave = interleave})
                .seconds;
        EXPECT_NEAR(seconds.bubble / seconds.compute,
                    double(stages - 1) / double(interleave * microbatches),
                    1e-9)
            << stages << " x " << interleave << ", " << microbatches;
      }
}

TEST(Simulator, InferenceFillsAndDrainsThePipelineOnce) {
  ToyModel model;
  Job job = instantJob(model, 4);
  job.trains = false;
  Profile profile = model.profile();
  profile.blocks[0].hasBackward = false;
  profile.blocks[0].trainedElements = {};
  Breakdown seconds =
      simulateLayout(job, profile, {.pp = 4, .microbatches = 8}).seconds;
  EXPECT_NEAR(seconds.bubble / seconds.compute, 3.0 / 8, 1e-9);
}

TEST(Simulator, EveryPassRunsOnceAndAfterWhatItNeeds) {
  ToyModel model{.layers = 17};
  for (int64_t stages = 2; stages <= 5; ++stages)
    for (int64_t interleave = 1; interleave <= 3; ++interleave)
      for (int64_t microbatches = 1; microbatches <= 13; ++microbatches) {
        Layout layout{.pp = stages,
                      .microbatches = microbatches,
                      .interleave = interleave};
        Simulation step =
            simulateLayout(model.job("h100:" + std::to_string(stages)),
                           model.profile(), layout);
        // A microbatch's passes, in the order in which they must happen.
        std::vector<std::vector<Span>> paths(
            microbatches, std::vector<Span>(2 * layout.chunks()));
        for (const Stage &stage : step.stages) {
          double clock = 0;
          for (const Span &span : stage.timeline) {
            ASSERT_GE(span.startSeconds, std::exchange(clock, span.endSeconds));
            if (span.kind == Span::Forward)
              paths[span.microbatch][span.chunk] = span;
            if (span.kind == Span::Backward)
              paths[span.microbatch].rbegin()[span.chunk] = span;
          }
          const Breakdown &parts = stage.seconds;
          ASSERT_NEAR(parts.compute + parts.recompute + parts.communication +
                          parts.optimizer + parts.bubble,
                      step.stepSeconds, 1e-9);
        }
        for (const std::vector<Span> &path : paths)
          for (size_t at = 1; at < path.size(); ++at) {
            ASSERT_GT(path[at - 1].endSeconds, 0);
            ASSERT_GE(path[at].startSeconds, path[at - 1].endSeconds);
          }
      }
}

TEST(Simulator, AStageHoldsAMicrobatchForEachStageFromItOn) {
  ToyModel model;
  Simulation step = simulateLayout(
      model.job("h100:4"), model.profile(),
      {.pp = 4, .microbatches = 16, .recompute = kRecomputeFull});
  for (int stage = 0; stage < 4; ++stage)
    EXPECT_DOUBLE_EQ(step.stages[stage].memory.activations,
                     (4 - stage) * 2 * model.streamBytes() / 16);
}

TEST(Simulator, EachLevelOfZeroShardsOneMoreThing) {
  ToyModel model;
  auto bytesPerParameter = [&](int64_t zero) {
    Memory memory = simulateLayout(model.job("h100:8"), model.profile(),
                                   {.dp = 8, .zero = zero})
                        .stages[0]
                        .memory;
    return (memory.weights + memory.gradients + memory.optimizer) /
           (model.layers * model.parametersPerLayer());
  };
  EXPECT_DOUBLE_EQ(bytesPerParameter(0), 2 + 4 + 12);
  EXPECT_DOUBLE_EQ(bytesPerParameter(1), 2 + 4 + 16.0 / 8);
  EXPECT_DOUBLE_EQ(bytesPerParameter(2), 2 + 16.0 / 8);
  EXPECT_DOUBLE_EQ(bytesPerParameter(3), 16.0 / 8);
}

TEST(Simulator, ATiedWeightIsHeldOnceByEachStageThatUsesIt) {
  ToyModel model;
  Profile plain = model.profile(), tied = plain;
  tied.sharedWeights = {{.trainedElements = 1000, .segments = {0, 7}}};
  auto extraBytes = [&](int64_t stages, int stage) {
    Job job = model.job("h100:" + std::to_string(stages));
    auto gradients = [&](const Profile &profile) {
      return simulateLayout(job, profile, {.pp = stages})
          .stages[stage]
          .memory.gradients;
    };
    return gradients(tied) - gradients(plain);
  };
  EXPECT_EQ(extraBytes(1, 0), 4000);
  EXPECT_EQ(extraBytes(4, 0), 4000);
  EXPECT_EQ(extraBytes(4, 1), 0);
  EXPECT_EQ(extraBytes(4, 3), 4000);
}

TEST(Simulator, FasterDevicesGetMoreLayersOrMoreRows) {
  ToyModel model{.layers = 14, .batch = 28};
  Job job = model.job("a100-80:1+h100:1");
  Simulation stages =
      simulateLayout(job, model.profile(), {.pp = 2, .microbatches = 14});
  EXPECT_EQ(stages.cuts, (std::vector{0, 4, 14}));
  Simulation shares = simulateLayout(job, model.profile(), {.dp = 2});
  ASSERT_EQ(shares.shares.size(), 2u);
  EXPECT_EQ(shares.shares[0].rows, 8);
  EXPECT_EQ(shares.shares[1].rows, 20);
}

TEST(Simulator, AStageThatWouldOverflowGivesLayersAway) {
  ToyModel model{.layers = 16};
  Job job = model.job("h100:4");
  Layout layout{.pp = 4, .microbatches = 4};
  Simulation even = simulateLayout(job, model.profile(), layout);
  job.cluster.nodeTypes[0].device.memoryBytes =
      even.stages[0].memory.total() - 1;
  Simulation uneven = simulateLayout(job, model.profile(), layout);
  EXPECT_TRUE(uneven.fits());
  EXPECT_EQ(uneven.stages[0].layers, 3);
}

} // namespace
} // namespace raddle::simulate
