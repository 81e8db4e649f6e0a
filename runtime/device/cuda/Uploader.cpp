// Takes turns between two pinned buffers.

#include "runtime/device/cuda/Uploader.h"

#include "runtime/format/Tensor.h"

#include <algorithm>

namespace raddle::runtime {

Status Uploader::open(CUstream target) {
  stream = target;
  for (Buffer &buffer : buffers) {
    RADDLE_ASSIGN(buffer.memory, gpu.allocatePinned(kBufferBytes));
    RADDLE_ASSIGN(buffer.emptied, gpu.createEvent());
  }
  return {};
}

Status Uploader::upload(std::byte *target, std::span<const std::byte> source) {
  const Driver &driver = gpu.driver;
  while (!source.empty()) {
    if (filledBytes == kBufferBytes) {
      RADDLE_TRY(driver.cuEventRecord(*buffers[0].emptied, stream));
      RADDLE_TRY(driver.cuEventSynchronize(*buffers[1].emptied));
      std::swap(buffers[0], buffers[1]);
      filledBytes = 0;
    }
    size_t sizeBytes = std::min(source.size(), kBufferBytes - filledBytes);
    std::byte *staged = buffers[0].memory.data() + filledBytes;
    std::ranges::copy(source.first(sizeBytes), staged);
    RADDLE_TRY(
        driver.cuMemcpyHtoDAsync(toDevice(target), staged, sizeBytes, stream));
    filledBytes += format::alignUp(sizeBytes, Gpu::kAlignmentBytes);
    target += sizeBytes;
    source = source.subspan(sizeBytes);
  }
  return {};
}

} // namespace raddle::runtime
