// The rules of the primitives that combine many elements.

#include "dialects/graph/Ops.h"

namespace raddle::graph {

LogicalResult ReduceOp::verify() {
  for (int64_t dim : getDims())
    if (failed(verifyDim(*this, getInput(), dim)))
      return failure();
  ArrayRef<int64_t> dims = getDims();
  if (dims.empty() ||
      std::ranges::adjacent_find(dims, std::greater_equal()) != dims.end())
    return emitOpError("needs one or more dimensions, in ascending order");
  if (elementTypeOf(getInput()).isInteger(1))
    return emitOpError("is not defined on booleans");
  return verifySameElementType(*this, {getInput(), getResult()});
}

Signature ReduceOp::getSignature() {
  Signature signature = Signature::parallelOver(shapeOf(getInput()));
  signature.operands = {signature.result};
  signature.flopsPerPoint = 1;
  FactorKind reduced = FactorKind::Whole;
  if (getKind() == ReduceKind::Max)
    reduced = FactorKind::Maxed;
  if (getKind() == ReduceKind::Sum) {
    reduced = FactorKind::Summed;
    signature.linearIn = {{0}};
  }
  for (int64_t dim : getDims()) {
    signature.factors[dim].kind = reduced;
    signature.result[dim].clear();
  }
  return signature;
}

LogicalResult MatmulOp::verify() {
  if (elementTypeOf(getLhs()).isInteger(1))
    return emitOpError("is not defined on booleans");
  return verifySameElementType(*this, getOperands());
}

} // namespace raddle::graph
