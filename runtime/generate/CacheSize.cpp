// Asks the machine, or each GPU, how much memory is free.

#include "runtime/generate/CacheSize.h"

#include "runtime/device/HostCpu.h"
#include "runtime/exec/Footprint.h"
#include "runtime/format/VariableBox.h"

#ifdef RADDLE_HAS_CUDA
#include "runtime/device/cuda/Gpu.h"
#include "runtime/job/Siblings.h"
#endif

#include <fstream>

namespace raddle::runtime {

using namespace format;

static int64_t pagesIn(uint64_t roomBytes, uint64_t takenBytes,
                       uint64_t pageBytes) {
  return static_cast<int64_t>((roomBytes - std::min(roomBytes, takenBytes)) /
                              std::max<uint64_t>(pageBytes, 1));
}

/// What the machine can give without swapping, within its container's limit.
static uint64_t availableHostBytes() {
  std::ifstream info("/proc/meminfo");
  uint64_t kibibytes = 0;
  for (std::string word; info >> word;)
    if (word == "MemAvailable:" && info >> kibibytes)
      return std::min(kibibytes * 1024, usableMemoryBytes());
  return usableMemoryBytes();
}

static Result<CacheRoom> measureHost(const Manifest &manifest,
                                     uint64_t weightBytes) {
  CacheRoom room;
  for (int rank = 0; rank < deviceCount(manifest); ++rank) {
    RADDLE_ASSIGN(uint64_t pageBytes, cachePageBytesOf(manifest, rank));
    room.pageBytes += pageBytes;
  }
  // Large weights are mapped from their file, so they can give way to the
  // cache.
  uint64_t availableBytes = availableHostBytes();
  uint64_t takenBytes =
      std::min(weightBytes * deviceCount(manifest), availableBytes / 8 * 7);
  room.mostPages = pagesIn(usableMemoryBytes(), 0, room.pageBytes);
  room.comfortablePages =
      pagesIn(availableBytes, takenBytes, room.pageBytes) / 2;
  return room;
}

#ifdef RADDLE_HAS_CUDA
/// The context that this needs is as large as the one that replaces it.
static Result<uint64_t> freeGpuBytes(const Manifest &manifest, int rank) {
  std::string standIn;
  if (manifest.cuda_code().has_emulated()) {
    RADDLE_ASSIGN(standIn, findSiblingLibrary("libraddle-cuda-emulator.so"));
  }
  ops::FunctionFinder find = createFunctionFinder(standIn);
  Gpu gpu;
  RADDLE_TRY(gpu.open(find, rank, deviceCount(manifest)));
  Gpu::Scope scope(gpu);
  RADDLE_TRY(scope.status());
  size_t freeBytes = 0;
  size_t totalBytes = 0;
  RADDLE_TRY(gpu.driver.cuMemGetInfo(&freeBytes, &totalBytes));
  return freeBytes;
}

static Result<CacheRoom> measureGpus(const Manifest &manifest,
                                     uint64_t weightBytes) {
  CacheRoom room = {.mostPages = INT64_MAX};
  for (int rank = 0; rank < deviceCount(manifest); ++rank) {
    RADDLE_ASSIGN(uint64_t pageBytes, cachePageBytesOf(manifest, rank));
    RADDLE_ASSIGN(uint64_t freeBytes, freeGpuBytes(manifest, rank));
    if (int64_t pages = pagesIn(freeBytes, weightBytes, pageBytes);
        pages < room.mostPages)
      room = {pages, pages / 4 * 3, pageBytes};
  }
  return room;
}
#endif

Result<CacheRoom> measureCacheRoom(const PlanFile &plan) {
  const Manifest &manifest = plan.manifest();
  RADDLE_ASSIGN(Footprint busiest, busiestFootprint(manifest));
#ifdef RADDLE_HAS_CUDA
  if (manifest.has_cuda_code())
    return measureGpus(manifest, busiest.weightBytes);
#endif
  return measureHost(manifest, busiest.weightBytes);
}

} // namespace raddle::runtime
