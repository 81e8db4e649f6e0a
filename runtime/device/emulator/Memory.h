// The emulated device's memory.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_MEMORY_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_MEMORY_H

#include <cstddef>
#include <span>

namespace raddle::emulator {

/// Fills memory that nothing has written. It reads as a NaN of every float
/// type.
constexpr std::byte kPoison{0xff};

/// The live device allocation that holds `address`, or an empty span.
std::span<std::byte> deviceAllocationAt(const void *address);

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_MEMORY_H
