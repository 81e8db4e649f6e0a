// Finds the replicas among the ranks' variables.

#include "runtime/job/SnapshotLayout.h"

#include "runtime/format/Mapping.h"
#include "runtime/format/Tensor.h"
#include "runtime/format/VariableBox.h"

#include <algorithm>
#include <map>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace raddle::runtime {

using namespace format;

Result<SnapshotLayout> SnapshotLayout::of(const Manifest &manifest) {
  constexpr uint64_t kLineBytes = 64;
  SnapshotLayout layout;
  std::map<std::tuple<uint32_t, Variable::Kind, ElementType, Shape, Shape>,
           size_t>
      known;
  for (int rank = 0; rank < deviceCount(manifest); ++rank) {
    RADDLE_ASSIGN(std::vector<VariableBox> own, boxesOf(manifest, rank));
    for (int index = 0; index < std::ssize(own); ++index) {
      const Variable &variable = programOf(manifest, rank).variables(index);
      const VariableBox &box = own[index];
      if (!isState(variable) || box.sizeBytes == 0)
        continue;
      auto [entry, isNew] =
          known.try_emplace({variable.tensor(), variable.kind(),
                             variable.type(), box.start, box.shape},
                            layout.boxes.size());
      if (isNew) {
        layout.boxes.push_back({layout.totalBytes, box.sizeBytes});
        layout.totalBytes += alignUp(box.sizeBytes, kLineBytes);
      }
      layout.boxes[entry->second].replicas.emplace_back(rank, index);
    }
  }
  return layout;
}

Result<FileDescriptor> SnapshotLayout::createFile() const {
  FileDescriptor file(memfd_create("raddle-snapshots", MFD_CLOEXEC));
  uint64_t sizeBytes = kGenerations * totalBytes;
  // Passing the limit would raise a signal in the host.
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (!file || (sizeBytes <= limit.rlim_cur &&
                ftruncate(file.get(), static_cast<off_t>(sizeBytes)) != 0))
    return Error::fromErrno("cannot create shared memory for snapshots");
  return file;
}

bool SnapshotLayout::isModest() const {
  constexpr int kShare = 4;
  return checkFitsInMemory(kShare * kGenerations * totalBytes).ok();
}

bool SnapshotLayout::isCoveredBy(const std::vector<bool> &holders) const {
  return std::ranges::all_of(boxes, [&](const Box &box) {
    return std::ranges::any_of(
        box.replicas, [&](auto replica) { return holders[replica.first]; });
  });
}

std::vector<SnapshotLayout::Place>
SnapshotLayout::shareOf(int rank, const std::vector<bool> &holders) const {
  std::vector<Place> share;
  std::vector<uint64_t> loadBytes(holders.size());
  for (const Box &box : boxes) {
    auto [writer, variable] =
        std::ranges::min(box.replicas, {}, [&](auto replica) {
          return holders[replica.first] ? loadBytes[replica.first] : UINT64_MAX;
        });
    loadBytes[writer] += box.sizeBytes;
    if (writer == rank)
      share.push_back({variable, box.offsetBytes, box.sizeBytes});
  }
  return share;
}

std::vector<SnapshotLayout::Place> SnapshotLayout::placesOf(int rank) const {
  std::vector<Place> places;
  for (const Box &box : boxes)
    for (auto [holder, variable] : box.replicas)
      if (holder == rank)
        places.push_back({variable, box.offsetBytes, box.sizeBytes});
  return places;
}

} // namespace raddle::runtime
