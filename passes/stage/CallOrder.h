// The order in which each stage of a pipeline works through its microbatches.

#ifndef RADDLE_PASSES_STAGE_CALLORDER_H
#define RADDLE_PASSES_STAGE_CALLORDER_H

#include <cstdint>
#include <vector>

namespace raddle::stage {

struct PipelineShape {
  int64_t stages = 1;
  /// The chunks on each stage.
  int64_t interleave = 1;
  int64_t microbatches = 1;
};

struct ChunkCall {
  /// Counted over the whole pipeline.
  int64_t chunk;
  int64_t microbatch;
  bool isBackward;
};

/// The forward calls of `stage`. Each chunk takes its microbatches in order.
std::vector<ChunkCall> orderForwardCalls(PipelineShape shape, int64_t stage);

/// The most forward calls of `stage` that await their backward calls at once.
int64_t countCallsInFlight(PipelineShape shape, int64_t stage);

/// The calls of `stage` in a training step: one forward and one backward in
/// turn (1F1B), once enough microbatches are under way to keep the later stages
/// busy. If sends do not block, the stages cannot deadlock.
std::vector<ChunkCall> orderTrainingCalls(PipelineShape shape, int64_t stage);

} // namespace raddle::stage

#endif // RADDLE_PASSES_STAGE_CALLORDER_H
