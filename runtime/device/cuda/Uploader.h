// Copies to the GPU through a bounded amount of pinned memory.

#ifndef RADDLE_RUNTIME_DEVICE_CUDA_UPLOADER_H
#define RADDLE_RUNTIME_DEVICE_CUDA_UPLOADER_H

#include "runtime/device/cuda/Gpu.h"

#include <array>

namespace raddle::runtime {

/// The host fills one buffer while the GPU empties the other.
class Uploader {
public:
  static constexpr uint64_t kBufferBytes = 4 << 20;

  explicit Uploader(const Gpu &gpu) : gpu(gpu) {}
  Status open(CUstream stream);

  /// Enqueues the copy on the stream. `source` is free when this returns.
  Status upload(std::byte *target, std::span<const std::byte> source);

private:
  struct Buffer {
    PinnedMemory memory;
    Owned<CUevent> emptied;
  };

  const Gpu &gpu;
  CUstream stream = nullptr;
  /// The first is being filled.
  std::array<Buffer, 2> buffers;
  uint64_t filledBytes = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_CUDA_UPLOADER_H
