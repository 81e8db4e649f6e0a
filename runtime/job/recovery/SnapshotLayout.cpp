// Finds the replicas among the ranks' variables.

#include "runtime/job/recovery/SnapshotLayout.h"

#include "runtime/format/Tensor.h"
#include "runtime/format/VariableBox.h"

#include <algorithm>
#include <map>

namespace raddle::runtime {

using namespace format;

SnapshotLayout::SnapshotLayout(std::vector<Box> contents)
    : all(std::move(contents)) {
  constexpr uint64_t kLineBytes = 64;
  std::map<std::vector<int>, uint32_t> groups;
  for (Box &box : all) {
    box.offsetBytes = totalBytes;
    totalBytes += alignUp(box.sizeBytes, kLineBytes);
    std::vector<int> ranks(box.replicas.size());
    std::ranges::transform(box.replicas, ranks.begin(), &Replica::rank);
    box.group =
        groups.try_emplace(std::move(ranks), groups.size()).first->second;
  }
}

Result<SnapshotLayout> SnapshotLayout::of(const Manifest &manifest) {
  std::vector<Box> boxes;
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
                            boxes.size());
      if (isNew)
        boxes.push_back({.sizeBytes = box.sizeBytes});
      boxes[entry->second].replicas.push_back({rank, index});
    }
  }
  return SnapshotLayout(std::move(boxes));
}

uint64_t SnapshotLayout::sizeBytesOf(const std::vector<Place> &places) const {
  uint64_t sizeBytes = 0;
  for (const Place &place : places)
    sizeBytes += all[place.box].sizeBytes;
  return sizeBytes;
}

bool SnapshotLayout::isCoveredBy(const std::vector<bool> &holders) const {
  return std::ranges::all_of(all, [&](const Box &box) {
    return std::ranges::any_of(
        box.replicas, [&](Replica replica) { return holders[replica.rank]; });
  });
}

std::vector<SnapshotLayout::Place> SnapshotLayout::placesOf(int rank) const {
  std::vector<Place> places;
  for (uint32_t box = 0; box < all.size(); ++box)
    for (const Replica &replica :
         std::ranges::equal_range(all[box].replicas, rank, {}, &Replica::rank))
      places.push_back({box, replica.variable});
  return places;
}

std::vector<SnapshotLayout::Place>
SnapshotLayout::shareOf(int rank, const std::vector<int> &sharers) const {
  std::vector<Place> share;
  std::map<int, uint64_t> loadBytes;
  for (uint32_t box = 0; box < all.size(); ++box) {
    const Replica *writer = nullptr;
    for (const Replica &replica : all[box].replicas)
      if (std::ranges::binary_search(sharers, replica.rank) &&
          (!writer || loadBytes[replica.rank] < loadBytes[writer->rank]))
        writer = &replica;
    if (!writer)
      continue;
    loadBytes[writer->rank] += all[box].sizeBytes;
    if (writer->rank == rank)
      share.push_back({box, writer->variable});
  }
  return share;
}

} // namespace raddle::runtime
