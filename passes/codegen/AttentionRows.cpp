// The scores, weights and products of a block of queries, on a CPU.

#include "passes/codegen/AttentionRows.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::Predicate;
using graph::shapeOf;

AttentionRows::AttentionRows(KernelEmitter &emitter,
                             const AttentionOperands &operands,
                             int64_t blockKeys)
    : emitter(emitter), b(emitter.b), indices(emitter.indices), in(operands),
      laneCount(emitter.target.lanes),
      type(registerType(graph::elementTypeOf(in.query))),
      vectorType(VectorType::get(laneCount, type)), zero(indices.constant(0)),
      keyCount(shapeOf(in.key)[1]), groups(shapeOf(in.key)[2]),
      keySize(shapeOf(in.key)[3]), valueSize(shapeOf(in.value)[3]),
      rowShape{shapeOf(in.query)[1], floorDiv(shapeOf(in.query)[2], groups)},
      rows(rowShape[0] * rowShape[1]),
      keyWidth(productWidth(emitter.target, minOf(keyCount, blockKeys))),
      valueWidth(productWidth(emitter.target, valueSize)),
      valueColumns(roundUp(valueSize, valueWidth)),
      keyBlocks(keyCount, llvm::alignTo(blockKeys, keyWidth)) {}

Index AttentionRows::indexInRow(Size row, Size feature) {
  Index place =
      delinearize(indices.assumeBelow(rowSpan.first + row, rows), rowShape);
  return {batch, place[0], group * rowShape[1] + place[1], feature};
}

void AttentionRows::packTransposed(Value tensor, Span keySpan,
                                   const MemoryBlock &block) {
  pack(emitter,
       {tensor, shapeOf(tensor)[3], keySpan.count,
        [&](Size feature, Size key) {
          return indexInKey(keySpan.first + key, feature);
        }},
       block, roundUp(keySpan.count, keyWidth));
}

Value AttentionRows::alongKeys(Value tensor, Size row, Span keySpan,
                               const Lanes &lanes) {
  Index query = indexInRow(row, zero);
  return emitter.elements(
      tensor, {batch, query[2], query[1], keySpan.first + lanes.position},
      lanes);
}

Span AttentionRows::computeBiases(Size rowCount, Span keySpan,
                                  const MemoryBlock &biases) {
  Value none = number(b, VectorType::get(laneCount, b.getI1Type()), 0);
  Value masked = splat(-kInfinity);
  Value count = indices.materialize(rowCount);
  Value start = indices.materialize(0);
  SmallVector<Value> bounds =
      indices.fold(rowCount, {count, start}, [&](Size row, ValueRange bounds) {
        Value visible = indices.foldVectors(
            zero, keySpan.count, keySpan.count, none,
            [&](const Lanes &lanes, ValueRange seen) -> SmallVector<Value> {
              Value bias = alongKeys(in.bias, row, keySpan, lanes);
              if (lanes.mask)
                bias = emitSelect(b, lanes.mask, bias, masked);
              emitter.store(bias, biases.address(row, lanes.position), type,
                            {lanes.position, /*mask=*/{}});
              Value counts = emitCompare(b, Predicate::Ne, bias, masked, type);
              return {arith::OrIOp::create(b, seen[0], counts)};
            })[0];
        Value isLive = anyLane(b, visible);
        Value first =
            arith::MinSIOp::create(b, bounds[0], indices.materialize(row));
        Value end = indices.materialize(row + 1);
        return SmallVector<Value>{emitSelect(b, isLive, first, bounds[0]),
                                  emitSelect(b, isLive, end, bounds[1])};
      });
  Value first = arith::MinSIOp::create(b, bounds[0], bounds[1]);
  Value length = arith::SubIOp::create(b, bounds[1], first);
  return {indices.bind(first, rowCount), indices.bind(length, rowCount + 1)};
}

Value AttentionRows::weightOf(Value score, Value peak) {
  return emitUnary(b, graph::UnaryKind::Exp,
                   apply(BinaryKind::Sub, score, peak), type);
}

Value AttentionRows::kept(Value weights, Size row, Span keySpan,
                          const Lanes &lanes) {
  if (!in.keep)
    return weights;
  return apply(BinaryKind::Mul, weights,
               alongKeys(in.keep, row, keySpan, lanes));
}

void AttentionRows::multiply(const MemoryBlock &lhs, const MemoryBlock &rhs,
                             const MemoryBlock &sums, Span live, Size depth,
                             Size columns, int64_t width, bool accumulates,
                             bool isLhsTransposed) {
  auto lhsRow = [&](Size row) {
    return isLhsTransposed ? lhs.pointer(emitter, zero, live.first + row)
                           : lhs.pointer(emitter, live.first + row, zero);
  };
  indices.forEach(ceilDiv(columns, width), [&](Size panel) {
    emitBlockProduct(emitter,
                     {.rows = live.count,
                      .depth = depth,
                      .width = width,
                      .lhsRow = lhsRow,
                      .lhsStep = isLhsTransposed ? lhs.stride : Size(),
                      .rhs = {rhs.from(emitter, zero, panel * width)},
                      .sums = sums.from(emitter, live.first, panel * width),
                      .accumulates = accumulates});
  });
}

Value AttentionRows::sumOfLanes(Value vector) {
  return toVector(b,
                  vector::ReductionOp::create(b, vector::CombiningKind::ADD,
                                              vector,
                                              arith::FastMathFlags::reassoc),
                  laneCount);
}

Value AttentionRows::maxOfLanes(Value vector) {
  return toVector(b,
                  vector::ReductionOp::create(b, vector::CombiningKind::MAXNUMF,
                                              vector,
                                              arith::FastMathFlags::nnan),
                  laneCount);
}

double AttentionRows::lowest() const {
  return type.isF64() ? std::numeric_limits<double>::lowest()
                      : std::numeric_limits<float>::lowest();
}

} // namespace raddle::codegen
