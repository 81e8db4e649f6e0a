// Opens a GPU, and allocates from it.

#include "runtime/device/cuda/Gpu.h"

#include "runtime/format/Mapping.h"
#include "runtime/format/Tensor.h"

#include <array>

namespace raddle::runtime {

using format::printBytes;

Status Gpu::open(const ops::FunctionFinder &find, int ordinal, int needed) {
  RADDLE_TRY(driver.load(find));
  int count = 0;
  RADDLE_TRY(driver.cuDeviceGetCount(&count));
  if (count < needed)
    return Error(Code::Unsupported, "the plan needs ", needed,
                 " GPU(s), but the driver offers ", count,
                 "; check CUDA_VISIBLE_DEVICES, or translate the model for "
                 "fewer devices");

  CUdevice device = 0;
  RADDLE_TRY(driver.cuDeviceGet(&device, ordinal));
  std::array<char, 256> model = {};
  RADDLE_TRY(driver.cuDeviceGetName(model.data(), model.size() - 1, device));
  name = joinText("GPU ", ordinal, " (", model.data(), ")");
  int major = 0;
  int minor = 0;
  for (auto [value, attribute] :
       {std::pair(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
        {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&maxBlocks, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X}})
    RADDLE_TRY(driver.cuDeviceGetAttribute(value, attribute, device));
  computeCapability = 10 * major + minor;

  if (Status status = driver.cuDevicePrimaryCtxRetain(&context, device);
      !status.ok())
    return Error(status.error().code(), "cannot use ", name, ": ",
                 status.error().message(),
                 "; see in nvidia-smi whether another process holds it");
  retained = {device, driver.cuDevicePrimaryCtxRelease};
  return {};
}

Result<GpuMemory> Gpu::allocate(uint64_t sizeBytes, const char *purpose) const {
  // The driver refuses to allocate nothing.
  sizeBytes = std::max(sizeBytes, kAlignmentBytes);
  CUdeviceptr address = 0;
  Status status = driver.cuMemAlloc(&address, sizeBytes);
  if (status.ok())
    return GpuMemory{{address, driver.cuMemFree}, sizeBytes};
  if (status.error().code() != Code::OutOfMemory)
    return status.error();
  size_t freeBytes = 0;
  size_t totalBytes = 0;
  RADDLE_TRY(driver.cuMemGetInfo(&freeBytes, &totalBytes));
  return Error(Code::OutOfMemory, "cannot allocate ", printBytes(sizeBytes),
               " of GPU memory for ", purpose, ": ", name, " has ",
               printBytes(freeBytes), " free of ", printBytes(totalBytes));
}

Result<PinnedMemory> Gpu::allocatePinned(uint64_t sizeBytes) const {
  sizeBytes = std::max(sizeBytes, kAlignmentBytes);
  RADDLE_TRY(format::checkFitsInMemory(sizeBytes));
  void *address = nullptr;
  if (Status status = driver.cuMemHostAlloc(&address, sizeBytes, /*Flags=*/0);
      !status.ok())
    return status.error().within("cannot pin ", printBytes(sizeBytes),
                                 " of host memory");
  return PinnedMemory{{address, driver.cuMemFreeHost}, sizeBytes};
}

Result<Owned<CUstream>> Gpu::createStream(CUstream_flags flags) const {
  CUstream stream = nullptr;
  RADDLE_TRY(driver.cuStreamCreate(&stream, flags));
  return Owned(stream, driver.cuStreamDestroy);
}

Result<Owned<CUevent>> Gpu::createEvent(CUevent_flags flags) const {
  CUevent event = nullptr;
  RADDLE_TRY(driver.cuEventCreate(&event, flags));
  return Owned(event, driver.cuEventDestroy);
}

Status Gpu::order(CUstream earlier, CUevent event, CUstream later) const {
  RADDLE_TRY(driver.cuEventRecord(event, earlier));
  return driver.cuStreamWaitEvent(later, event, /*Flags=*/0);
}

Status Gpu::copy(const std::byte *target, const std::byte *source,
                 size_t sizeBytes, CUstream stream) const {
  if (sizeBytes == 0 || target == source)
    return {};
  return driver.cuMemcpyDtoDAsync(toDevice(target), toDevice(source), sizeBytes,
                                  stream);
}

Status Gpu::copyRows(GpuRows target, GpuRows source, size_t rowBytes,
                     size_t rows, CUstream stream) const {
  if (rows <= 1 || rowBytes == 0)
    return copy(target.first, source.first, rows * rowBytes, stream);
  // The 2-D copy may refuse a pitch that cuMemAllocPitch did not choose.
  CUDA_MEMCPY3D box = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                       .srcDevice = toDevice(source.first),
                       .srcPitch = source.pitchBytes,
                       .srcHeight = rows,
                       .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                       .dstDevice = toDevice(target.first),
                       .dstPitch = target.pitchBytes,
                       .dstHeight = rows,
                       .WidthInBytes = rowBytes,
                       .Height = rows,
                       .Depth = 1};
  return driver.cuMemcpy3DAsync(&box, stream);
}

} // namespace raddle::runtime
