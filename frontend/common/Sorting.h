// Sorts and histograms.

#ifndef RADDLE_FRONTEND_COMMON_SORTING_H
#define RADDLE_FRONTEND_COMMON_SORTING_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

struct Sorted {
  Value values, indices;
};

/// The first `count` elements of a stable sort along `dim`, or all of them if
/// it is null. NaN is greater than any number.
Sorted sort(ModelBuilder &b, Value input, int64_t dim, bool descending,
            Size count = {});

/// For each number below `count`, the sum of the `weights` of the `bins` that
/// equal it. Both are vectors, and null weights are `i64` ones.
Value histogram(ModelBuilder &b, Value bins, Size count, Value weights = {});

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_SORTING_H
