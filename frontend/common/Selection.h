// Choices of elements whose number depends on the data.

#ifndef RADDLE_FRONTEND_COMMON_SELECTION_H
#define RADDLE_FRONTEND_COMMON_SELECTION_H

#include "frontend/common/ControlFlow.h"

namespace raddle::frontend {

/// The row-major positions of the elements that are not zero, in order.
Value truePositions(ModelBuilder &b, Value mask);
/// The same elements, as one vector of indices for each dimension.
Values trueCoordinates(ModelBuilder &b, Value mask);

struct Distinct {
  Value values;
  /// Where each first occurs, and how often it does.
  Value firsts, counts;
  /// For each slice of the input, its place among `values`.
  Value inverse;
};

enum class DistinctOrder : uint8_t {
  Ascending,
  ByFirstOccurrence,
  /// Only equal neighbours are merged.
  Runs,
};

/// The distinct slices along `dim`. No NaN equals another.
Distinct distinct(ModelBuilder &b, Value input, int64_t dim,
                  DistinctOrder order);

/// For each of `values`, how many elements of the ascending last dimension of
/// `sorted` are less, or with `countsEqual` not greater. `sorted` is a vector,
/// or has the leading dimensions of `values`.
Value searchSorted(ModelBuilder &b, Value sorted, Value values,
                   bool countsEqual);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_SELECTION_H
