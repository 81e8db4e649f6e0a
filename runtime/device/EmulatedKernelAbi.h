// How the emulator and a CUDA kernel that was built for it call each other.
// Part of the plan format.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATEDKERNELABI_H
#define RADDLE_RUNTIME_DEVICE_EMULATEDKERNELABI_H

#include <cstddef>
#include <cstdint>

namespace raddle::emulator {

struct SharedArray {
  std::byte *data;
  uint64_t sizeBytes;
};

/// The library has one for each kernel, named by this and the kernel's name.
constexpr const char *kKernelPrefix = "raddle.kernel.";
struct EmulatedKernel {
  /// Runs one thread.
  void (*run)(const uint64_t *parameters);
  uint64_t parameterCount;
  /// The block size that the kernel requires, or 0.
  uint64_t threads;
  const SharedArray *sharedArrays;
  uint64_t sharedArrayCount;
};

enum class AccessKind : uint32_t { Load, Store, Atomic };

/// Regions number a kernel's parameters and then its shared arrays.
constexpr int32_t kUnknownRegion = -1;

/// What a kernel calls in place of the GPU's instructions. The emulator fills
/// in the library's variable of this name.
constexpr const char *kHooksName = "raddle.hooks";
struct Hooks {
  uint32_t (*threadIndex)();
  uint32_t (*blockIndex)();
  /// `site` tells the barriers of a kernel apart.
  void (*barrier)(uint32_t site);
  /// PTX's `shfl.sync.bfly`.
  uint32_t (*shuffle)(uint32_t members, uint32_t value, uint32_t laneMask,
                      uint32_t clamp);
  /// States the size of the buffer that a parameter points to.
  void (*bound)(uint32_t parameter, uint64_t sizeBytes);
  /// Comes before each access, which is to the elements from `address` on whose
  /// bits are set in `lanes`. `address` was derived from `region`.
  void (*access)(const std::byte *address, int32_t region,
                 uint32_t elementBytes, uint64_t lanes, uint32_t alignment,
                 AccessKind kind);
};

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATEDKERNELABI_H
