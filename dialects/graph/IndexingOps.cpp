// The rules of gather and scatter.

#include "dialects/graph/CacheOps.h"

namespace raddle::graph {

static LogicalResult verifyIndices(Operation *op, Value source,
                                   ValueRange indices, int64_t dim) {
  if (indices.empty())
    return op->emitOpError("has no indices");
  if (failed(verifyDim(op, source, dim)) ||
      failed(verifyDim(op, source, dim + std::ssize(indices) - 1)))
    return failure();
  for (Value index : indices)
    if (!elementTypeOf(index).isInteger(64))
      return op->emitOpError("needs indices of type i64");
  return verifySameElementType(op, {source, op->getResult(0)});
}

/// The signature of a gather, with the given kinds for the dimensions that are
/// indexed and for those of the indices.
static Signature gatherSignature(Value source, ValueRange indices, int64_t dim,
                                 FactorKind indexed, FactorKind ofIndices) {
  Signature signature = Signature::parallelOver(shapeOf(source));
  signature.operands = {signature.result};
  int64_t end = dim + std::ssize(indices);
  for (int64_t i = dim; i < end; ++i)
    signature.factors[i].kind = indexed;

  Signature::Dims indexDims;
  for (Size extent : shapeOf(indices.front()))
    indexDims.push_back(signature.addFactor(extent, ofIndices));
  signature.operands.append(indices.size(), indexDims);
  Signature::Dims &result = signature.result;
  result.erase(result.begin() + dim, result.begin() + end);
  result.insert(result.begin() + dim, indexDims.begin(), indexDims.end());
  return signature;
}

LogicalResult GatherOp::verify() {
  return verifyIndices(*this, getSource(), getIndices(), getDim());
}

Signature GatherOp::getSignature() {
  Signature signature =
      gatherSignature(getSource(), getIndices(), getDim(), FactorKind::Indexed,
                      FactorKind::Parallel);
  signature.linearIn = {{0}};
  return signature;
}

LogicalResult ScatterOp::verify() {
  return failure(
      failed(verifyIndices(*this, getSource(), getIndices(), getDim())) ||
      failed(verifySameElementType(*this, {getSource(), getUpdates()})));
}

Signature ScatterOp::getSignature() {
  Signature signature = gatherSignature(getSource(), getIndices(), getDim(),
                                        FactorKind::Whole, FactorKind::Whole);
  signature.operands.insert(signature.operands.begin() + 1, signature.result);
  signature.result = signature.operands.front();
  signature.linearIn = {{0, 1}};
  return signature;
}

bool mayFault(Operation *op) {
  if (auto binary = dyn_cast<BinaryOp>(op))
    return (binary.getKind() == BinaryKind::Div ||
            binary.getKind() == BinaryKind::Rem) &&
           isa<IntegerType>(elementTypeOf(binary)) &&
           splatValue(binary.getRhs()).value_or(0) == 0;
  return isa<AttentionPartsOp, CacheWriteOp, GatherOp, PagedAttentionOp,
             ScatterOp>(op);
}

} // namespace raddle::graph
