// One GPU: its context, its limits, and what can be made in it.

#ifndef RADDLE_RUNTIME_DEVICE_CUDA_GPU_H
#define RADDLE_RUNTIME_DEVICE_CUDA_GPU_H

#include "runtime/device/cuda/Driver.h"

namespace raddle::runtime {

/// Memory on the GPU, aligned to 256 bytes.
struct GpuMemory {
  std::byte *data() const { return reinterpret_cast<std::byte *>(*address); }

  Owned<CUdeviceptr> address;
  uint64_t sizeBytes = 0;
};

/// Host memory that the GPU can copy to and from on its own.
struct PinnedMemory {
  std::byte *data() const { return static_cast<std::byte *>(*address); }

  Owned<void *> address;
  uint64_t sizeBytes = 0;
};

/// Rows of bytes on the GPU, each `pitchBytes` after the last.
struct GpuRows {
  const std::byte *first;
  size_t pitchBytes;
};

/// It uses the GPU's primary context, as cuBLASLt, cuDNN and NCCL do. What
/// makes something needs a `Scope`.
class Gpu {
public:
  static constexpr uint64_t kAlignmentBytes = 256;

  /// Makes the context current on this thread, and then restores the host's.
  class Scope {
  public:
    explicit Scope(const Gpu &gpu)
        : driver(gpu.driver), entered(driver.cuCtxPushCurrent(gpu.context)) {}
    Scope(const Scope &) = delete;
    ~Scope() {
      CUcontext left = nullptr;
      if (entered.ok())
        driver.cuCtxPopCurrent.raw(&left);
    }

    Status status() const { return entered; }

  private:
    const Driver &driver;
    Status entered;
  };

  /// Opens GPU `ordinal`, if the machine has `needed` of them.
  Status open(const ops::FunctionFinder &find, int ordinal, int needed);
  bool isOpen() const { return context != nullptr; }

  /// `purpose` completes "cannot allocate 1 GiB for".
  Result<GpuMemory> allocate(uint64_t sizeBytes, const char *purpose) const;
  Result<PinnedMemory> allocatePinned(uint64_t sizeBytes) const;
  /// A blocking stream would wait for the host's work on the default stream.
  Result<Owned<CUstream>>
  createStream(CUstream_flags flags = CU_STREAM_NON_BLOCKING) const;
  Result<Owned<CUevent>>
  createEvent(CUevent_flags flags = CU_EVENT_DISABLE_TIMING) const;

  /// Has what follows on `later` wait for what is on `earlier` now.
  Status order(CUstream earlier, CUevent event, CUstream later) const;
  // These enqueue a copy within the GPU, which may be empty or in place.
  Status copy(const std::byte *target, const std::byte *source,
              size_t sizeBytes, CUstream stream) const;
  Status copyRows(GpuRows target, GpuRows source, size_t rowBytes, size_t rows,
                  CUstream stream) const;

  Driver driver;
  /// Such as "GPU 0 (NVIDIA H100)".
  std::string name;
  /// Such as 90 for sm_90.
  int computeCapability = 0;
  int maxBlocks = 0;

private:
  Owned<CUdevice> retained;
  CUcontext context = nullptr;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_CUDA_GPU_H
