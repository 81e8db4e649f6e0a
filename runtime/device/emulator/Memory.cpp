// The emulated driver's allocations, copies and fills.

#include "runtime/device/emulator/Memory.h"

#include "runtime/device/emulator/Queue.h"
#include "runtime/device/emulator/Stream.h"
#include "runtime/format/Mapping.h"

#include <algorithm>
#include <cstring>
#include <unistd.h>

namespace raddle::emulator {

namespace {
class Heap {
public:
  CUresult allocate(size_t sizeBytes, std::byte *&address) {
    if (sizeBytes == 0)
      return invalidValue("an allocation cannot be empty");
    Result<format::Mapping> pages =
        format::Mapping::allocate(kAlignmentBytes + sizeBytes);
    if (!pages.ok())
      return explain(CUDA_ERROR_OUT_OF_MEMORY, pages.error().message());
    std::span bytes = pages->bytes().subspan(kAlignmentBytes, sizeBytes);
    std::ranges::fill(bytes, kPoison);
    address = bytes.data();
    allocations.emplace(address, Allocation{*std::move(pages), bytes});
    return CUDA_SUCCESS;
  }

  /// Does not wait for pending work, since the real driver need not.
  CUresult release(const void *address) {
    return allocations.erase(address)
               ? CUDA_SUCCESS
               : invalidValue("the address is not that of a live allocation");
  }

  std::span<std::byte> allocationAt(const void *address) const {
    auto above = allocations.upper_bound(address);
    if (above == allocations.begin())
      return {};
    std::span bytes = std::prev(above)->second.bytes;
    return address < bytes.data() + bytes.size() ? bytes
                                                 : std::span<std::byte>();
  }

  bool holds(const void *address, size_t sizeBytes) const {
    std::span bytes = allocationAt(address);
    return sizeBytes == 0 ||
           (!bytes.empty() &&
            sizeBytes <= size_t(bytes.data() + bytes.size() -
                                static_cast<const std::byte *>(address)));
  }

  size_t usedBytes() const {
    size_t total = 0;
    for (const auto &[address, allocation] : allocations)
      total += allocation.bytes.size();
    return total;
  }

private:
  /// All that the real driver promises, and so all that an address gets.
  static constexpr size_t kAlignmentBytes = 256;

  struct Allocation {
    format::Mapping pages;
    std::span<std::byte> bytes;
  };
  std::map<const void *, Allocation> allocations;
};

/// Rows of bytes in `heap`, or in ordinary host memory if that is null.
struct Rows {
  const Heap *heap;
  std::byte *data;
  size_t pitchBytes = 0;
};
} // namespace

static Heap deviceHeap, pinnedHeap;

void discardMemory() {
  deviceHeap = {};
  pinnedHeap = {};
}

std::span<std::byte> deviceAllocationAt(const void *address) {
  return deviceHeap.allocationAt(address);
}

bool isDeviceMemory(const void *address, size_t sizeBytes) {
  std::lock_guard lock(driverMutex());
  return deviceHeap.holds(address, sizeBytes);
}

static size_t totalBytes() {
  return setting("RADDLE_EMULATOR_MEMORY_BYTES")
      .value_or(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2);
}

static size_t freeBytes() {
  return totalBytes() - std::min(deviceHeap.usedBytes(), totalBytes());
}

static Rows onDevice(CUdeviceptr address, size_t pitchBytes = 0) {
  return {&deviceHeap, reinterpret_cast<std::byte *>(address), pitchBytes};
}

static Rows onHost(const void *address) {
  return {pinnedHeap.holds(address, 1) ? &pinnedHeap : nullptr,
          static_cast<std::byte *>(const_cast<void *>(address))};
}

static CUresult copy(Rows to, Rows from, size_t widthBytes, size_t height,
                     CUstream stream) {
  if (widthBytes == 0 || height == 0)
    return CUDA_SUCCESS;
  auto extent = [=](const Rows &rows) {
    return (height - 1) * rows.pitchBytes + widthBytes;
  };
  auto isLive = [=](const Rows &rows) {
    return rows.heap ? rows.heap->holds(rows.data, extent(rows))
                     : rows.data && !deviceHeap.holds(rows.data, 1);
  };
  if (!isLive(to) || !isLive(from))
    return invalidValue("a copy does not lie within one allocation");
  if (height == 1 && to.data < from.data + widthBytes &&
      from.data < to.data + widthBytes)
    return invalidValue("a copy overlaps its source");
  if (isCapturing(stream) && (!to.heap || !from.heap))
    return invalidValue("a captured copy needs pinned host memory");
  return enqueue(stream, [=]() -> Status {
    if (!isLive(to) || !isLive(from))
      return Error(Code::Internal, "memory was freed before a copy used it");
    for (size_t row = 0; row < height; ++row)
      std::memcpy(to.data + row * to.pitchBytes,
                  from.data + row * from.pitchBytes, widthBytes);
    return {};
  });
}

} // namespace raddle::emulator

using namespace raddle;
using namespace raddle::emulator;

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  RADDLE_ENTER_CONTEXT();
  *free = freeBytes();
  *total = totalBytes();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t sizeBytes) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_CU_TRY(checkNoCapture());
  if (sizeBytes > freeBytes())
    return fail(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
  std::byte *data = nullptr;
  RADDLE_CU_TRY(deviceHeap.allocate(sizeBytes, data));
  *address = reinterpret_cast<CUdeviceptr>(data);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_CU_TRY(checkNoCapture());
  return deviceHeap.release(onDevice(address).data);
}

CUresult cuMemHostAlloc(void **address, size_t sizeBytes, unsigned flags) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_CU_TRY(checkNoCapture());
  std::byte *data = nullptr;
  RADDLE_CU_TRY(pinnedHeap.allocate(sizeBytes, data));
  *address = data;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_CU_TRY(checkNoCapture());
  return pinnedHeap.release(address);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t sizeBytes,
                           CUstream stream) {
  RADDLE_ENTER_CONTEXT();
  return copy(onDevice(to), onHost(from), sizeBytes, 1, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t sizeBytes,
                           CUstream stream) {
  RADDLE_ENTER_CONTEXT();
  return copy(onHost(to), onDevice(from), sizeBytes, 1, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t sizeBytes,
                           CUstream stream) {
  RADDLE_ENTER_CONTEXT();
  return copy(onDevice(to), onDevice(from), sizeBytes, 1, stream);
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *box, CUstream stream) {
  RADDLE_ENTER_CONTEXT();
  if (box->srcMemoryType != CU_MEMORYTYPE_DEVICE ||
      box->dstMemoryType != CU_MEMORYTYPE_DEVICE || box->Depth != 1 ||
      box->srcY || box->srcZ || box->dstY || box->dstZ)
    return fail(CUDA_ERROR_NOT_SUPPORTED,
                "the emulator copies only the first rows of one plane, within "
                "the device");
  if (box->srcLOD || box->dstLOD || box->reserved0 || box->reserved1)
    return invalidValue("a reserved field of the copy is not zero");
  if (box->srcPitch < box->srcXInBytes + box->WidthInBytes ||
      box->dstPitch < box->dstXInBytes + box->WidthInBytes ||
      std::max(box->srcPitch, box->dstPitch) > INT32_MAX)
    return invalidValue("a pitch is below the copy's width or above the limit");
  return copy(onDevice(box->dstDevice + box->dstXInBytes, box->dstPitch),
              onDevice(box->srcDevice + box->srcXInBytes, box->srcPitch),
              box->WidthInBytes, box->Height, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value,
                         size_t sizeBytes, CUstream stream) {
  RADDLE_ENTER_CONTEXT();
  std::byte *data = onDevice(address).data;
  if (!deviceHeap.holds(data, sizeBytes))
    return invalidValue("a fill does not lie within one allocation");
  return enqueue(stream, [=]() -> Status {
    if (!deviceHeap.holds(data, sizeBytes))
      return Error(Code::Internal, "memory was freed before a fill used it");
    std::fill_n(data, sizeBytes, std::byte(value));
    return {};
  });
}
