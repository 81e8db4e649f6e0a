// The order in which each stage of a pipeline works through its microbatches.

#include "passes/stage/CallOrder.h"

#include <algorithm>

namespace raddle::stage {

/// Microbatches pass through a stage's chunks in rounds. A round shorter than
/// the pipeline would leave it idle, so any remainder is spread over the
/// rounds.
static int64_t roundCount(PipelineShape shape) {
  return std::max<int64_t>(shape.microbatches / shape.stages, 1);
}

static int64_t firstOfRound(PipelineShape shape, int64_t round) {
  int64_t rounds = roundCount(shape);
  return round * (shape.microbatches / rounds) +
         std::min(round, shape.microbatches % rounds);
}

static std::vector<ChunkCall> listCalls(PipelineShape shape, int64_t stage,
                                        bool isBackward) {
  std::vector<ChunkCall> calls;
  for (int64_t round = 0; round < roundCount(shape); ++round)
    for (int64_t turn = 0; turn < shape.interleave; ++turn) {
      int64_t lap = isBackward ? shape.interleave - 1 - turn : turn;
      for (int64_t microbatch = firstOfRound(shape, round);
           microbatch < firstOfRound(shape, round + 1); ++microbatch)
        calls.push_back({lap * shape.stages + stage, microbatch, isBackward});
    }
  return calls;
}

std::vector<ChunkCall> orderForwardCalls(PipelineShape shape, int64_t stage) {
  return listCalls(shape, stage, /*isBackward=*/false);
}

int64_t countCallsInFlight(PipelineShape shape, int64_t stage) {
  int64_t laterStages = shape.stages - 1 - stage;
  // With several chunks, a microbatch has to go round the ring before the first
  // backward call, and there is slack for a transfer in each direction.
  int64_t lead =
      shape.interleave == 1
          ? laterStages
          : 2 * laterStages + (shape.interleave - 1) * firstOfRound(shape, 1);
  return std::min(lead + 1, shape.microbatches * shape.interleave);
}

std::vector<ChunkCall> orderTrainingCalls(PipelineShape shape, int64_t stage) {
  std::vector<ChunkCall> forward = orderForwardCalls(shape, stage), calls;
  auto next = forward.begin() + (countCallsInFlight(shape, stage) - 1);
  calls.assign(forward.begin(), next);
  for (const ChunkCall &backward :
       listCalls(shape, stage, /*isBackward=*/true)) {
    if (next != forward.end())
      calls.push_back(*next++);
    calls.push_back(backward);
  }
  return calls;
}

} // namespace raddle::stage
