// Packs buffers into one block of memory by their live ranges.

#ifndef RADDLE_PASSES_SCHEDULE_ARENA_H
#define RADDLE_PASSES_SCHEDULE_ARENA_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <vector>

namespace raddle::schedule {

/// A buffer that is in use from step `first` to step `last`, inclusive.
struct LiveRange {
  size_t first;
  size_t last;
  int64_t exampleBytes;
};

/// Buffers go by their index among the live ranges.
struct Placement {
  size_t buffer;
  /// Buffers that are placed earlier, and that this one lies above.
  llvm::SmallVector<size_t, 4> restsOn;
};

/// Places every buffer, from the bottom of the arena up. Of two buffers that
/// are in use together, one rests on the other, directly or not; so the sizes
/// decide only how tight the packing is. There are at most three `restsOn`
/// entries for each buffer, on average.
std::vector<Placement> packArena(llvm::ArrayRef<LiveRange> ranges);

} // namespace raddle::schedule

#endif // RADDLE_PASSES_SCHEDULE_ARENA_H
