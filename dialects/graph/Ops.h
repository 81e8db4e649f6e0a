// The operations of the graph dialect.

#ifndef RADDLE_DIALECTS_GRAPH_OPS_H
#define RADDLE_DIALECTS_GRAPH_OPS_H

#include "dialects/graph/Signature.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/graph/Enums.h.inc"

namespace raddle::graph {

class Builder;

template <typename Op>
class Pointwise : public OpTrait::TraitBase<Op, Pointwise> {};
template <typename Op> class View : public OpTrait::TraitBase<Op, View> {};

/// `Signature::linearIn` for each function.
decltype(Signature::linearIn) linearOperands(UnaryKind kind);
decltype(Signature::linearIn) linearOperands(BinaryKind kind, Type elementType);

/// Whether the function is defined on elements of this type.
bool accepts(UnaryKind kind, Type elementType);
bool accepts(BinaryKind kind, Type elementType);

} // namespace raddle::graph

#include "dialects/graph/Interfaces.h.inc"
#define GET_OP_CLASSES
#include "dialects/graph/Ops.h.inc"

namespace raddle::graph {

/// The value of a splat, behind any views, as a double.
std::optional<double> splatValue(Value tensor);
/// Whether `op` checks its data as it runs, and so may fail the run.
bool mayFault(Operation *op);
/// Checks that all the tensors have one element type.
LogicalResult verifySameElementType(Operation *op, ValueRange tensors);
/// Checks that `dim` is a dimension of `tensor`.
LogicalResult verifyDim(Operation *op, Value tensor, int64_t dim);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_OPS_H
