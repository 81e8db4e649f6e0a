// Which dimensions a reshape or a transpose really rearranges.

#ifndef RADDLE_PASSES_RAISE_DIMGROUPS_H
#define RADDLE_PASSES_RAISE_DIMGROUPS_H

#include "dialects/graph/Size.h"

namespace raddle::raising {

/// Neighbouring dimensions on each side of a reshape that hold the same
/// elements. Dimensions of extent 1 are in no group.
struct DimGroup {
  SmallVector<int64_t, 2> from, to;
};

/// The finest groups, in order. Throws `BuildError` unless the shapes provably
/// have the same number of elements.
SmallVector<DimGroup> groupDims(ArrayRef<Size> from, ArrayRef<Size> to);

/// The dimensions whose extent is not 1.
SmallVector<int64_t> nonUnitDims(ArrayRef<Size> shape);

/// The leading dimensions of `source` whose product is `extent`, if there are
/// at least two.
ArrayRef<Size> flattenedDims(ArrayRef<Size> source, Size extent);

/// Whether transposing a tensor of this shape leaves its elements in order.
bool keepsOrder(ArrayRef<Size> shape, ArrayRef<int64_t> permutation);

/// The shape that a tensor of shape `small` must take, so that broadcasting it
/// to `to` equals broadcasting it to `from` and then reshaping. There is none
/// if the reshape mixes repeated dimensions with others.
std::optional<Shape> shapeBeforeBroadcast(ArrayRef<Size> small,
                                          ArrayRef<Size> from,
                                          ArrayRef<Size> to);

} // namespace raddle::raising

#endif // RADDLE_PASSES_RAISE_DIMGROUPS_H
