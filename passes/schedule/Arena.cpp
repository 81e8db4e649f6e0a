// Finds offsets at the example sizes, and keeps just their order.

#include "passes/schedule/Arena.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/MathExtras.h"

#include <map>
#include <optional>

namespace raddle::schedule {

/// The indices of `ranges`, sorted by `key` and then by index.
template <typename Key>
static std::vector<size_t> sortedBy(llvm::ArrayRef<LiveRange> ranges, Key key) {
  auto indices = llvm::seq<size_t>(ranges.size());
  std::vector<size_t> order(indices.begin(), indices.end());
  llvm::stable_sort(
      order, [&](size_t lhs, size_t rhs) { return key(lhs) < key(rhs); });
  return order;
}

/// For each buffer, the others that are in use at some time when it is.
static std::vector<std::vector<size_t>>
findConflicts(llvm::ArrayRef<LiveRange> ranges) {
  std::vector<std::vector<size_t>> conflicts(ranges.size());
  std::vector<size_t> live;
  for (size_t buffer :
       sortedBy(ranges, [&](size_t i) { return ranges[i].first; })) {
    std::erase_if(live, [&](size_t other) {
      return ranges[other].last < ranges[buffer].first;
    });
    conflicts[buffer] = live;
    for (size_t other : live)
      conflicts[other].push_back(buffer);
    live.push_back(buffer);
  }
  return conflicts;
}

/// Gives each buffer, the largest first, the lowest gap that holds it.
static std::vector<uint64_t> chooseOffsets(llvm::ArrayRef<LiveRange> ranges) {
  std::vector<std::vector<size_t>> conflicts = findConflicts(ranges);
  std::vector<uint64_t> begins(ranges.size()), ends(ranges.size());
  for (size_t buffer :
       sortedBy(ranges, [&](size_t i) { return -ranges[i].exampleBytes; })) {
    // A buffer that is empty in the example still needs a place of its own.
    uint64_t bytes = std::max<int64_t>(ranges[buffer].exampleBytes, 1);
    std::vector<size_t> &others = conflicts[buffer];
    std::erase_if(others, [&](size_t other) { return ends[other] == 0; });
    llvm::sort(others, [&](size_t lhs, size_t rhs) {
      return begins[lhs] < begins[rhs];
    });
    uint64_t offset = 0;
    for (size_t other : others) {
      if (llvm::SaturatingAdd(offset, bytes) <= begins[other])
        break;
      offset = std::max(offset, ends[other]);
    }
    begins[buffer] = offset;
    ends[buffer] = llvm::SaturatingAdd(offset, bytes);
  }
  return begins;
}

std::vector<Placement> packArena(llvm::ArrayRef<LiveRange> ranges) {
  std::vector<uint64_t> offsets = chooseOffsets(ranges);

  // The topmost buffer so far, from each step up to the next entry's.
  std::map<size_t, std::optional<size_t>> skyline = {{0, std::nullopt}};
  auto splitAt = [&](size_t step) {
    auto next = skyline.upper_bound(step);
    return skyline.try_emplace(next, step, std::prev(next)->second);
  };

  std::vector<Placement> placements;
  for (size_t buffer : sortedBy(ranges, [&](size_t i) { return offsets[i]; })) {
    auto begin = splitAt(ranges[buffer].first);
    auto end = splitAt(ranges[buffer].last + 1);
    llvm::SmallSetVector<size_t, 4> below;
    for (const auto &[step, top] : llvm::make_range(begin, end))
      if (top)
        below.insert(*top);
    skyline.erase(std::next(begin), end);
    begin->second = buffer;
    placements.push_back({buffer, below.takeVector()});
  }
  return placements;
}

} // namespace raddle::schedule
