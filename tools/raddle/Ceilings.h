// The most that this machine's cores compute, and read from memory.

#ifndef RADDLE_TOOLS_RADDLE_CEILINGS_H
#define RADDLE_TOOLS_RADDLE_CEILINGS_H

#include "runtime/format/Status.h"

namespace raddle::cli {

struct Ceilings {
  /// Multiply-adds of f32 in registers, in the widest vectors, at 2 each.
  double flopsPerSecond = 0;
  /// From a buffer that no cache holds.
  double bytesPerSecond = 0;
};

/// The best of several short trials. It takes under a second.
Result<Ceilings> measureCeilings(int threads);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_CEILINGS_H
