// What the executor needs from the hardware that runs a plan's kernels.

#ifndef RADDLE_RUNTIME_DEVICE_DEVICE_H
#define RADDLE_RUNTIME_DEVICE_DEVICE_H

#include "runtime/device/KernelAbi.h"
#include "runtime/format/Status.h"

#include <cstddef>
#include <span>

namespace raddle::runtime {

/// One call of a kernel; see `CpuKernel` for what the arguments mean.
struct KernelCall {
  /// An index into `Manifest.kernels`.
  uint32_t kernel = 0;
  int64_t tasks = 0;
  /// For each thread.
  int64_t scratchBytes = 0;
  std::span<void *const> buffers;
  std::span<const int64_t> symbols;
};

/// A device with one plan's kernels loaded. Memory only grows, so repeating a
/// sequence of calls allocates nothing.
class Device {
public:
  virtual ~Device() = default;

  /// Where kernels can read `weight`, which outlives the device.
  virtual Result<const std::byte *>
  placeWeight(std::span<const std::byte> weight) = 0;

  /// At least `sizeBytes` of memory, aligned to 64 bytes. It replaces the
  /// previous arena, and its contents are undefined.
  virtual Result<std::byte *> reserveArena(uint64_t sizeBytes) = 0;

  /// Runs every task once. Returns one of the faults, if the kernel found any.
  virtual Result<KernelFault> launch(const KernelCall &call) = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_DEVICE_H
