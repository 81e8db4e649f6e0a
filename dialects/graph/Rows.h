// Operations that work on each row alone, and so on rows in any arrangement.
//
// The *rows* of a tensor are its first `rank` dimensions.

#ifndef RADDLE_DIALECTS_GRAPH_ROWS_H
#define RADDLE_DIALECTS_GRAPH_ROWS_H

#include "dialects/graph/Builder.h"

namespace raddle::graph {

/// If `op` computes every row by one function, from the same row of some
/// operands and the whole of the others, the former. `op` may be null.
std::optional<SmallVector<OpOperand *>> rowOperands(Operation *op, size_t rank);

/// The shape of `tensor`, with `rows` in place of its own.
Shape shapeWithRows(Value tensor, size_t rank, ArrayRef<Size> rows);

/// Builds `op`, which has `rowOperands`, on rows of the shape `rows`.
/// `rearrange` gives each of those operands in that shape.
Value rebuildOnRows(Builder &b, Operation *op, size_t rank, ArrayRef<Size> rows,
                    function_ref<Value(Value)> rearrange);

/// `tensor`, and the values that its rows come from through operations that
/// `passes` allows. Empty if they are very many.
llvm::SetVector<Value> rowSources(Value tensor, size_t rank,
                                  function_ref<bool(Operation *)> passes);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_ROWS_H
