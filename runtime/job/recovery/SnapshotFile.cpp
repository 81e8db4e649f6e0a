// The generations come first, and then a stamp for each of their boxes.

#include "runtime/job/recovery/SnapshotFile.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace raddle::runtime {

using format::FileDescriptor;
using format::Mapping;

Result<FileDescriptor> SnapshotFile::create(const SnapshotLayout &layout) {
  FileDescriptor file(memfd_create("raddle-snapshots", MFD_CLOEXEC));
  uint64_t sizeBytes = kGenerations * (layout.generationBytes() +
                                       layout.boxes().size() * sizeof(int64_t));
  // Passing the limit would raise a signal in the host.
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (!file || (sizeBytes <= limit.rlim_cur &&
                ftruncate(file.get(), static_cast<off_t>(sizeBytes)) != 0))
    return Error::fromErrno("cannot create shared memory for snapshots");
  return file;
}

Result<SnapshotFile> SnapshotFile::map(SnapshotLayout layout,
                                       const FileDescriptor &file) {
  SnapshotFile snapshots;
  snapshots.boxLayout = std::move(layout);
  RADDLE_ASSIGN(snapshots.memory,
                Mapping::ofFile(file, Mapping::Access::ReadWrite));
  return snapshots;
}

std::atomic_ref<int64_t> SnapshotFile::stampOf(int generation,
                                               uint32_t box) const {
  auto *stamps = reinterpret_cast<int64_t *>(
      memory.data() + kGenerations * boxLayout.generationBytes());
  return std::atomic_ref(stamps[generation * boxLayout.boxes().size() + box]);
}

std::optional<int64_t> SnapshotFile::stepOf(int generation,
                                            uint32_t box) const {
  int64_t stamp = stampOf(generation, box);
  return stamp == 0 ? std::nullopt : std::optional(stamp - 1);
}

std::span<std::byte> SnapshotFile::bytesOf(int generation, uint32_t box) const {
  const SnapshotLayout::Box &place = boxLayout.boxes()[box];
  return memory.bytes().subspan(generation * boxLayout.generationBytes() +
                                    place.offsetBytes,
                                place.sizeBytes);
}

} // namespace raddle::runtime
