// Evaluates the variables' sizes at a rank's coordinates.

#include "runtime/format/VariableBox.h"

#include "runtime/format/Manifest.h"
#include "runtime/format/Sizes.h"

#include <algorithm>

namespace raddle::format {

static bool liesWithin(const VariableBox &box, const StateTensor &tensor) {
  for (int dim = 0; dim < tensor.shape_size(); ++dim)
    // An empty share may start past the end.
    if (box.start[dim] < 0 ||
        (box.shape[dim] != 0 &&
         box.start[dim] > tensor.shape(dim) - box.shape[dim]))
      return false;
  return true;
}

Result<std::vector<VariableBox>> boxesOf(const Manifest &manifest, int rank,
                                         int64_t cachePages) {
  constexpr int64_t kMaxTotalBytes = int64_t{1} << 60;
  std::vector<int64_t> symbols = symbolsOnRank(manifest, rank);
  for (int index = 0; index < manifest.symbols_size(); ++index)
    if (manifest.symbols(index).has_is_cache_pages())
      symbols[index] = cachePages;
  std::vector<int64_t> sizes(manifest.sizes_size());
  RADDLE_TRY(evaluateSizes(manifest, symbols, sizes));

  std::vector<VariableBox> boxes;
  int64_t totalBytes = 0;
  for (const Variable &variable : programOf(manifest, rank).variables()) {
    VariableBox &box = boxes.emplace_back();
    for (uint32_t size : variable.shape())
      box.shape.push_back(sizes[size]);
    std::optional<int64_t> sizeBytes =
        denseSizeBytes(variable.type(), box.shape);
    if (!sizeBytes || *sizeBytes > kMaxTotalBytes - totalBytes)
      return Error(Code::Corrupt, "rank ", rank, " has a variable of shape ",
                   printShape(box.shape), "; translate the model again");
    box.sizeBytes = *sizeBytes;
    totalBytes += *sizeBytes;
    if (!isState(variable))
      continue;

    for (uint32_t size : variable.start())
      box.start.push_back(sizes[size]);
    const StateTensor &tensor =
        manifest.training().tensors(static_cast<int>(variable.tensor()));
    if (!liesWithin(box, tensor))
      return Error(Code::Corrupt, "the part of '", tensor.names(0),
                   "' on rank ", rank,
                   " lies outside that tensor; translate the model again");
    box.isSaved =
        !variable.is_copy() &&
        std::ranges::all_of(variable.replica_axes(), [&](uint32_t axis) {
          return coordinateOf(manifest, rank, axis) == 0;
        });
  }
  return boxes;
}

Result<uint64_t> cachePageBytesOf(const Manifest &manifest, int rank) {
  RADDLE_ASSIGN(std::vector<VariableBox> boxes,
                boxesOf(manifest, rank, /*cachePages=*/1));
  uint64_t pageBytes = 0;
  for (auto box = boxes.begin();
       const Variable &variable : programOf(manifest, rank).variables()) {
    if (variable.kind() == Variable::CACHE)
      pageBytes += box->sizeBytes;
    ++box;
  }
  return pageBytes;
}

} // namespace raddle::format
