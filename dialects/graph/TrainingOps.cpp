// The rules of the operations that only a model in training has.

#include "dialects/graph/TrainingOps.h"

#define GET_OP_CLASSES
#include "dialects/graph/TrainingOps.cpp.inc"

namespace raddle::graph {

void registerTrainingOps(GraphDialect &dialect) {
  RegisteredOperationName::insert<DetachOp>(dialect);
  RegisteredOperationName::insert<RandomOp>(dialect);
  RegisteredOperationName::insert<AttentionGradientOp>(dialect);
}

LogicalResult RandomOp::verify() {
  for (Value operand : getOperands())
    if (!elementTypeOf(operand).isInteger(64))
      return emitOpError("needs a key and a counter of type i64");
  return success();
}

LogicalResult AttentionGradientOp::verify() {
  if (!llvm::equal(getResultTypes(),
                   TypeRange(getOperands().take_front(getNumResults()))))
    return emitOpError("must give the types of its query, key and value");
  if (getGradient().getType() != getOutput().getType())
    return emitOpError("needs a gradient of its output's type");
  return verifySameElementType(*this, getOperands());
}

} // namespace raddle::graph
