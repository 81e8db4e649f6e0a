// How many pages of cache a plan's devices have room for.

#ifndef RADDLE_RUNTIME_GENERATE_CACHESIZE_H
#define RADDLE_RUNTIME_GENERATE_CACHESIZE_H

#include "runtime/format/PlanFile.h"

namespace raddle::runtime {

struct CacheRoom {
  /// More cannot fit beside the weights.
  int64_t mostPages = 0;
  /// These leave room for the steps, and on a CPU for other programs.
  int64_t comfortablePages = 0;
  /// On a CPU, over all the devices. On GPUs, on the fullest.
  uint64_t pageBytes = 0;
};

/// Call it before the plan is loaded.
Result<CacheRoom> measureCacheRoom(const format::PlanFile &plan);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_CACHESIZE_H
