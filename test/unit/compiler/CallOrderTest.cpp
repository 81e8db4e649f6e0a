// Replays the order of a pipeline's calls, on many shapes of pipeline.

#include "passes/stage/CallOrder.h"

#include <gtest/gtest.h>

#include <map>
#include <tuple>

namespace raddle::stage {
namespace {

using Key = std::tuple<int64_t, int64_t, bool>;

/// When the last call ends, if each takes one unit of time. Nothing if the
/// stages deadlock.
std::optional<int64_t> replay(PipelineShape shape) {
  int64_t chunks = shape.stages * shape.interleave;
  std::vector<std::vector<ChunkCall>> calls(shape.stages);
  for (int64_t stage = 0; stage < shape.stages; ++stage)
    calls[stage] = orderTrainingCalls(shape, stage);
  std::vector<size_t> next(shape.stages);
  std::map<Key, int64_t> ends;
  int64_t now = 0;
  for (bool hasRun = true; hasRun; now += hasRun ? 1 : 0) {
    hasRun = false;
    for (int64_t stage = 0; stage < shape.stages; ++stage) {
      if (next[stage] == calls[stage].size())
        continue;
      auto [chunk, microbatch, isBackward] = calls[stage][next[stage]];
      bool turns = isBackward && chunk == chunks - 1;
      auto needed = ends.find({turns ? chunk : chunk + (isBackward ? 1 : -1),
                               microbatch, isBackward && !turns});
      if ((chunk != 0 || isBackward) &&
          (needed == ends.end() || needed->second > now))
        continue;
      ends[{chunk, microbatch, isBackward}] = now + 1;
      ++next[stage];
      hasRun = true;
    }
  }
  if (std::ssize(ends) != 2 * chunks * shape.microbatches)
    return std::nullopt;
  return now;
}

TEST(CallOrderTest, NoPipelineDeadlocks) {
  for (int64_t stages = 1; stages <= 6; ++stages)
    for (int64_t interleave = 1; interleave <= 4; ++interleave)
      for (int64_t microbatches = 1; microbatches <= 20; ++microbatches)
        EXPECT_TRUE(replay({stages, interleave, microbatches}))
            << stages << " stages of " << interleave << ", " << microbatches;
}

TEST(CallOrderTest, BubbleIsOneTripThroughTheOtherStages) {
  for (int64_t stages = 1; stages <= 6; ++stages)
    for (int64_t interleave = 1; interleave <= 4; ++interleave)
      for (int64_t microbatches = stages; microbatches <= 20; ++microbatches)
        EXPECT_EQ(replay({stages, interleave, microbatches}),
                  2 * (microbatches * interleave + stages - 1))
            << stages << " stages of " << interleave << ", " << microbatches;
}

TEST(CallOrderTest, StageHoldsOneMicrobatchForEachStageFromItOn) {
  constexpr PipelineShape kShape = {.stages = 4, .microbatches = 16};
  for (int64_t stage = 0; stage < kShape.stages; ++stage) {
    int64_t held = 0, most = 0;
    for (const ChunkCall &call : orderTrainingCalls(kShape, stage))
      most = std::max(most, held += call.isBackward ? -1 : 1);
    EXPECT_EQ(most, kShape.stages - stage);
  }
}

} // namespace
} // namespace raddle::stage
