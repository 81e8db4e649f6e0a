// Views as the offsets and strides that libraries take.

#ifndef RADDLE_PASSES_FUSE_STRIDED_H
#define RADDLE_PASSES_FUSE_STRIDED_H

#include "dialects/graph/ViewIndex.h"

namespace raddle::library {

/// Elements of `base`, which is no view itself, at regular distances.
struct Strided {
  /// Null if the operand is absent.
  Value base;
  Size offset;
  Shape shape, strides;
};

/// `tensor` seen in `shape`, where `indexOf` says what a position stands for.
/// Its base is null if the elements are not at regular distances.
Strided stridedAs(Value tensor, ArrayRef<Size> shape,
                  function_ref<graph::Index(const graph::Index &)> indexOf);
Strided strided(Value tensor);
bool isContiguousAlong(const Strided &view, size_t dim);

/// A symbol for each dimension of `shape`.
graph::Index anyPosition(ArrayRef<Size> shape);
/// `size` as an offset and a slope for each of `symbols`.
std::optional<std::pair<Size, Shape>> affineIn(Size size,
                                               ArrayRef<Size> symbols);

} // namespace raddle::library

#endif // RADDLE_PASSES_FUSE_STRIDED_H
