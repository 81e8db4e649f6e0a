// Follows a position through views.

#ifndef RADDLE_DIALECTS_GRAPH_VIEWINDEX_H
#define RADDLE_DIALECTS_GRAPH_VIEWINDEX_H

#include "dialects/graph/Ops.h"

namespace raddle::graph {

/// A position in a tensor: one size for each dimension.
using Index = SmallVector<Size, 4>;

/// The row-major offset of `index`, and its inverse.
Size linearize(MLIRContext *context, ArrayRef<Size> index,
               ArrayRef<Size> shape);
Index delinearize(Size offset, ArrayRef<Size> shape);

/// Where in its operand the view `op` finds the element at `index`.
Index sourceIndex(Operation *op, ArrayRef<Size> index);

/// The tensor behind all the views that end in `tensor`. Moves `index` there.
Value behindViews(Value tensor, Index &index);
/// `tensor` before any reshapes that end in it.
Value beforeReshapes(Value tensor);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_VIEWINDEX_H
