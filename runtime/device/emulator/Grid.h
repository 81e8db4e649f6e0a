// Runs a kernel: one block at a time, with a fiber for each thread.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_GRID_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_GRID_H

#include "runtime/device/EmulatedKernelAbi.h"
#include "runtime/format/Status.h"

#include <vector>

namespace raddle::emulator {

struct Grid {
  const EmulatedKernel *kernel;
  uint32_t blocks;
  uint32_t threads;
  std::vector<uint64_t> parameters;
};

/// Stops at the first fault, and says which block and thread made it. The
/// caller holds the driver's mutex.
Status run(const Grid &grid);

/// What the kernels of `run` must call.
Hooks gridHooks();

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_GRID_H
