// Copies a tensor between any two layouts, in tiles that stay in the cache.

#include "runtime/format/StridedTensor.h"

#include <algorithm>
#include <cstring>

namespace raddle::format {
namespace {
struct CopyLoop {
  int64_t extent = 1;
  int64_t sourceStepBytes = 0;
  int64_t targetStepBytes = 0;
};
} // namespace

/// At least two loops, in the target's order, merged wherever both layouts
/// allow.
static std::vector<CopyLoop> planLoops(const StridedTensor &source,
                                       const StridedTensor &target) {
  int64_t width = widthBytes(source.type);
  std::vector<CopyLoop> loops;
  for (int64_t dim : target.dimsOutermostFirst()) {
    if (source.shape[dim] == 1)
      continue;
    CopyLoop loop = {source.shape[dim], source.strides[dim] * width,
                     target.strides[dim] * width};
    if (!loops.empty() &&
        loops.back().sourceStepBytes == loop.sourceStepBytes * loop.extent &&
        loops.back().targetStepBytes == loop.targetStepBytes * loop.extent) {
      loop.extent *= loops.back().extent;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  while (loops.size() < 2)
    loops.insert(loops.begin(), CopyLoop());

  // A tile must span the direction in which the source is contiguous, as well
  // as the target's.
  auto distance = [](const CopyLoop &loop) {
    return static_cast<uint64_t>(std::abs(loop.sourceStepBytes)) - 1;
  };
  if (loops.back().sourceStepBytes != width) {
    auto nearest =
        std::ranges::min_element(loops.begin(), loops.end() - 1, {}, distance);
    std::rotate(nearest, nearest + 1, loops.end() - 1);
  }
  return loops;
}

template <int64_t Width>
static void copyMatrix(const std::byte *source, std::byte *target,
                       CopyLoop rows, CopyLoop columns) {
  if (columns.sourceStepBytes == Width && columns.targetStepBytes == Width) {
    for (int64_t row = 0; row < rows.extent; ++row)
      std::memcpy(target + row * rows.targetStepBytes,
                  source + row * rows.sourceStepBytes, columns.extent * Width);
    return;
  }
  constexpr int64_t kTile = 32;
  for (int64_t top = 0; top < rows.extent; top += kTile) {
    int64_t bottom = std::min(top + kTile, rows.extent);
    for (int64_t left = 0; left < columns.extent; left += kTile) {
      int64_t right = std::min(left + kTile, columns.extent);
      for (int64_t row = top; row < bottom; ++row)
        for (int64_t column = left; column < right; ++column)
          std::memcpy(target + row * rows.targetStepBytes +
                          column * columns.targetStepBytes,
                      source + row * rows.sourceStepBytes +
                          column * columns.sourceStepBytes,
                      Width);
    }
  }
}

template <int64_t Width>
static void copyNest(const std::byte *source, std::byte *target,
                     std::span<const CopyLoop> loops) {
  if (loops.size() == 2)
    return copyMatrix<Width>(source, target, loops[0], loops[1]);
  const CopyLoop &loop = loops.front();
  for (int64_t index = 0; index < loop.extent; ++index)
    copyNest<Width>(source + index * loop.sourceStepBytes,
                    target + index * loop.targetStepBytes, loops.subspan(1));
}

void StridedTensor::copyTo(const StridedTensor &target) const {
  if (isEmpty())
    return;
  std::vector<CopyLoop> loops = planLoops(*this, target);
  visitElementType(type, [&](auto element) {
    copyNest<sizeof(element)>(data, target.data, loops);
  });
}

} // namespace raddle::format
