// Copies an operation onto operands of other shapes.

#ifndef RADDLE_PASSES_REBUILD_H
#define RADDLE_PASSES_REBUILD_H

#include "dialects/graph/Types.h"

#include "mlir/IR/Builders.h"

namespace raddle {

/// A copy of `op`, location included, on other operands. Its one result has
/// `shape`, which nothing checks, and is unsharded.
inline Value rebuild(OpBuilder &b, Operation *op, ValueRange operands,
                     ArrayRef<Size> shape) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(graph::TensorType::get(shape, graph::elementTypeOf(result)));
  return result;
}

} // namespace raddle

#endif // RADDLE_PASSES_REBUILD_H
