// Reads and writes that take one index for each element.

#ifndef RADDLE_FRONTEND_COMMON_INDEXING_H
#define RADDLE_FRONTEND_COMMON_INDEXING_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

/// `result[i, j, k] = source[i, indices[i, j, k], k]` for `dim` 1. `indices`
/// has the rank of `source`, and is no larger in the other dimensions. With
/// `wraps`, a negative index counts from the end.
Value gatherElements(ModelBuilder &b, Value source, Value indices, int64_t dim,
                     bool wraps);

/// Writes, or adds, each of `updates` to where `gatherElements` would read it.
/// `updates` broadcasts to the shape of `indices`.
Value scatterElements(ModelBuilder &b, Value source, Value indices, int64_t dim,
                      Value updates, bool accumulates);

/// Each element's position in row-major order.
Value positionsIn(ModelBuilder &b, ArrayRef<Size> shape);

/// A copy of `source` in which `update` replaces the slice of its own extent
/// that begins at `start`. `step` is positive.
Value replaceSlice(ModelBuilder &b, Value source, Value update, int64_t dim,
                   Size start, int64_t step = 1);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_INDEXING_H
