// The types and the verifiers of the operations on quantised weights.

#include "dialects/plan/QuantizedOps.h"

#include "runtime/format/QuantizedBlock.h"

namespace raddle::plan {

static graph::Signature unsplittableSignature(Operation *op) {
  graph::Signature signature;
  auto dimsOf = [&](Value tensor) {
    graph::Signature::Dims dims;
    for (Size extent : graph::shapeOf(tensor))
      dims.push_back(signature.addFactor(extent, graph::FactorKind::Whole));
    return dims;
  };
  for (Value operand : op->getOperands())
    signature.operands.push_back(dimsOf(operand));
  signature.result = dimsOf(op->getResult(0));
  return signature;
}

} // namespace raddle::plan

#define GET_OP_CLASSES
#include "dialects/plan/QuantizedOps.cpp.inc"

namespace raddle::plan {

using format::QuantizedBlock;
using graph::shapeOf;

void registerQuantizedOps(PlanDialect &dialect) {
  RegisteredOperationName::insert<RowRangesOp>(dialect);
  RegisteredOperationName::insert<QuantizeOp>(dialect);
  RegisteredOperationName::insert<DequantizeOp>(dialect);
  RegisteredOperationName::insert<RoundRowsOp>(dialect);
  RegisteredOperationName::insert<QuantizedMatmulOp>(dialect);
}

graph::TensorType rangesType(ArrayRef<Size> matrix) {
  MLIRContext *context = matrix.front().getContext();
  return graph::TensorType::get(
      {graph::constantSize(context, 2), matrix.front()},
      Float32Type::get(context));
}

/// `leading`, and then `sizeBytes` for each group of `depth`.
static graph::TensorType groupsType(Shape leading, Size depth,
                                    int64_t sizeBytes) {
  MLIRContext *context = depth.getContext();
  leading.append({ceilDiv(depth, format::kGroupDepth),
                  graph::constantSize(context, sizeBytes)});
  return graph::TensorType::get(
      leading, IntegerType::get(context, 8, IntegerType::Unsigned));
}

graph::TensorType blocksType(ArrayRef<Size> matrices, int64_t bits) {
  Shape panels(matrices.drop_back(2));
  panels.push_back(ceilDiv(matrices.back(), QuantizedBlock::kColumns));
  return groupsType(panels, matrices.drop_back().back(),
                    QuantizedBlock{bits}.sizeBytes());
}

graph::TensorType roundedType(ArrayRef<Size> rows) {
  return groupsType(Shape(rows.drop_back()), rows.back(),
                    format::RoundedGroup::kSizeBytes);
}

static LogicalResult verifyFloats(Operation *op, Value tensor,
                                  size_t leastRank) {
  if (!isa<FloatType>(graph::elementTypeOf(tensor)) ||
      shapeOf(tensor).size() < leastRank)
    return op->emitOpError("needs floats of rank ")
           << leastRank << " or more, not " << tensor.getType();
  return success();
}

static LogicalResult verifyType(Operation *op, Value tensor, Type expected) {
  if (tensor.getType() != expected)
    return op->emitOpError("has ")
           << tensor.getType() << " in place of " << expected;
  return success();
}

static LogicalResult verifyBits(Operation *op, int64_t bits) {
  if (!QuantizedBlock{bits}.isValid())
    return op->emitOpError("takes 4 or 8 bits, not ") << bits;
  return success();
}

static LogicalResult verifyBlocks(Operation *op, Value blocks, Value matrices,
                                  int64_t bits) {
  return success(
      succeeded(verifyBits(op, bits)) &&
      succeeded(verifyFloats(op, matrices, 2)) &&
      succeeded(verifyType(op, blocks, blocksType(shapeOf(matrices), bits))));
}

LogicalResult RowRangesOp::verify() {
  if (shapeOf(getMatrix()).size() != 2)
    return emitOpError("takes one matrix");
  if (failed(verifyFloats(*this, getMatrix(), 2)))
    return failure();
  return verifyType(*this, getResult(), rangesType(shapeOf(getMatrix())));
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifyBlocks(*this, getResult(), getMatrices(), getBits())))
    return failure();
  if (!getRanges())
    return success();
  if (shapeOf(getMatrices()).size() != 2)
    return emitOpError("takes ranges for one matrix only");
  return verifyType(*this, getRanges(), rangesType(shapeOf(getMatrices())));
}

LogicalResult DequantizeOp::verify() {
  if (!getType().getElementType().isF32())
    return emitOpError("gives only f32");
  return verifyBlocks(*this, getBlocks(), getResult(), getBits());
}

LogicalResult RoundRowsOp::verify() {
  if (failed(verifyBits(*this, getBits())) ||
      failed(verifyFloats(*this, getInput(), 1)))
    return failure();
  if (graph::elementTypeOf(getInput()).isF64())
    return emitOpError("does not round f64");
  return verifyType(*this, getResult(), roundedType(shapeOf(getInput())));
}

LogicalResult QuantizedMatmulOp::verify() {
  if (failed(verifyBits(*this, getBits())) ||
      failed(verifyFloats(*this, getResult(), 1)))
    return failure();
  Shape rows(getType().getShape());
  Shape matrices;
  if (getEnds()) {
    matrices = Shape(shapeOf(getEnds()));
    if (matrices.size() != 1 || rows.size() != 2 ||
        !graph::elementTypeOf(getEnds()).isInteger(64))
      return emitOpError("needs a matrix of rows, and a vector of i64 ends");
  }
  if (getType().getElementType().isF64() || shapeOf(getRows()).size() < 2)
    return emitOpError("needs rounded rows, and does not give f64");
  Size depth = graph::typeOf(getRows()).getDim(-2) * format::kGroupDepth;
  matrices.append({depth, rows.back()});
  rows.back() = depth;
  if (failed(verifyType(*this, getRows(), roundedType(rows))))
    return failure();
  return verifyType(*this, getBlocks(), blocksType(matrices, getBits()));
}

} // namespace raddle::plan
