// What the stand-ins for NVIDIA's libraries need from the emulated driver.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_STREAM_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_STREAM_H

#include "runtime/format/Status.h"

#include <cuda.h>

#include <functional>

namespace raddle::emulator {

/// Something for the device to do. It runs once for each launch of a graph that
/// captured it, so it holds copies of its descriptors. A failure is a fault of
/// the device: every later driver call fails, and `cuGetErrorString` gives the
/// message.
using Work = std::function<Status()>;

/// Appends `work` to `stream`, or to the graph that `stream` is capturing. It
/// runs only when the host waits for it.
CUresult enqueue(CUstream stream, Work work);

bool isCapturing(CUstream stream);

/// Whether the bytes lie within one live device allocation. Device addresses
/// are addresses of this process, which work may use as they are.
bool isDeviceMemory(const void *address, size_t sizeBytes);

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_STREAM_H
