// Judges each access that a kernel makes to memory.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_ACCESSCHECKER_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_ACCESSCHECKER_H

#include "runtime/device/EmulatedKernelAbi.h"
#include "runtime/format/Status.h"

#include <span>
#include <vector>

namespace raddle::emulator {

/// The arguments of `Hooks::access`.
struct Access {
  const std::byte *address;
  int32_t region;
  uint32_t elementBytes;
  uint64_t lanes;
  uint32_t alignment;
  AccessKind kind;
};

/// Finds accesses that are out of bounds or misaligned, and threads that share
/// a byte of shared memory with no barrier between them.
class AccessChecker {
public:
  AccessChecker(const EmulatedKernel &kernel,
                std::span<const uint64_t> parameters);

  /// Poisons the shared memory.
  void beginBlock();
  void passBarrier() { ++epoch; }

  /// Narrows a parameter's region, at first the rest of its allocation.
  void bound(uint32_t parameter, uint64_t sizeBytes);
  Status check(const Access &access, uint32_t thread);

private:
  static constexpr uint16_t kNobody = UINT16_MAX;
  /// Who has used a byte since the barrier that began `epoch`.
  struct Users {
    uint64_t epoch = 0;
    uint16_t writer = kNobody, reader = kNobody, otherReader = kNobody;
  };
  struct Region {
    std::span<std::byte> bytes;
    /// For each byte, if this is shared memory.
    std::vector<Users> users;
  };

  Status checkRace(const Access &access, size_t region, size_t offsetBytes,
                   uint16_t thread);
  std::string describe(const Access &access, size_t region,
                       size_t offsetBytes) const;

  size_t parameterCount;
  /// The last is for addresses of unknown origin outside shared memory.
  std::vector<Region> regions;
  uint64_t epoch = 0;
};

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_ACCESSCHECKER_H
