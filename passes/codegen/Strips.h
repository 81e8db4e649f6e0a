// Tasks that each stream a few neighbouring strips of a weight's columns.

#ifndef RADDLE_PASSES_CODEGEN_STRIPS_H
#define RADDLE_PASSES_CODEGEN_STRIPS_H

#include "passes/codegen/KernelEmitter.h"

namespace raddle::codegen {

constexpr int64_t kCacheLineBytes = 64;
/// How far ahead of its reads a stream of weights is fetched: enough to cover
/// the latency of memory, and little to waste where a thread's tasks end.
constexpr int64_t kStreamAheadBytes = 4096;

/// So many `passes` over a matrix, such as one for each block of rows.
struct StripGrid {
  Size passes, strips;
  /// What a pass over one strip reads, counting each time that it does.
  Size stripBytes;

  Size countTasks() const;
};

/// Runs `body` on each run of neighbouring strips that `tasks` cover.
void forEachStripRun(KernelEmitter &emitter, const StripGrid &grid, Span tasks,
                     function_ref<void(Size pass, Span strips)> body);

/// 1 if `lhs <= rhs`, or else 0.
Size oneIfAtMost(Size lhs, Size rhs);

/// Starts to fetch a line into the second-level cache. Any address will do.
void prefetch(KernelEmitter &emitter, Value base, Size offsetBytes);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_STRIPS_H
