// The part of a tensor that one rank holds in a variable.

#ifndef RADDLE_RUNTIME_FORMAT_VARIABLEBOX_H
#define RADDLE_RUNTIME_FORMAT_VARIABLEBOX_H

#include "runtime/format/Recipe.h"

namespace raddle::format {

struct VariableBox {
  /// Empty unless the variable is part of the state.
  Shape start;
  /// An extent may be 0.
  Shape shape;
  uint64_t sizeBytes = 0;
  /// The variable is part of the state, and of all the ranks that hold these
  /// values, this is the one that saves them.
  bool isSaved = false;

  /// This box of `whole`, which has the shape of the variable's `StateTensor`.
  Recipe cutFrom(Recipe whole) const {
    for (size_t dim = 0; dim < start.size(); ++dim)
      whole = whole.slice(static_cast<int64_t>(dim), start[dim], 1, shape[dim]);
    return whole;
  }
};

/// One box for each variable of the program of `rank`. The manifest must be
/// valid. Fails if a box is absurdly large, or leaves its tensor.
Result<std::vector<VariableBox>> boxesOf(const Manifest &manifest, int rank,
                                         int64_t cachePages = 0);

/// What one page of the cache takes on `rank`, over all its layers.
Result<uint64_t> cachePageBytesOf(const Manifest &manifest, int rank);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_VARIABLEBOX_H
