// Bounds on the numbers of a stored tensor, such as a triangular mask.

#ifndef RADDLE_PASSES_DECODE_TABLE_H
#define RADDLE_PASSES_DECODE_TABLE_H

#include "passes/decode/Interval.h"

namespace raddle::decode {

/// It keeps the bounds of each diagonal of the last two dimensions that are
/// longer than 1.
class Table {
public:
  /// Reads all of a `graph.constant`, or of a `graph.weight` from its file.
  /// Nothing is known of a weight that the export lacks.
  explicit Table(Value stored);

  /// Bounds the element at `index`; `limit` is as for `rangeOf`.
  Interval at(ArrayRef<Size> index, int64_t limit) const;

private:
  void read(ArrayRef<int64_t> strides, function_ref<double(int64_t)> element);

  SmallVector<int64_t> shape;
  std::optional<size_t> rowDim, columnDim;
  /// Diagonal `column - row + mainDiagonal`.
  std::vector<Interval> diagonals;
  int64_t mainDiagonal = 0;
};

} // namespace raddle::decode

#endif // RADDLE_PASSES_DECODE_TABLE_H
