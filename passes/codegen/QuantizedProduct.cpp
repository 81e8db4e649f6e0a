// Reads blocks of quantised weights, and groups of rounded rows.

#include "passes/codegen/QuantizedProduct.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace raddle::codegen {

using format::kGroupDepth;
using format::kWordDepth;
using format::QuantizedBlock;
using format::RoundedGroup;
using graph::BinaryKind;
using graph::shapeOf;

QuantizedProduct::QuantizedProduct(KernelEmitter &emitter,
                                   plan::QuantizedMatmulOp op)
    : op(op), block{op.getBits()}, dots(emitter.b, emitter.target, block),
      rows(graph::product(op.getContext(), shapeOf(op).drop_back())),
      columns(shapeOf(op).back()),
      panels(graph::typeOf(op.getBlocks()).getDim(-3)),
      groups(graph::typeOf(op.getBlocks()).getDim(-2)), emitter(emitter) {}

/// The byte at `offset` of a dense tensor.
static Value byteOf(KernelEmitter &emitter, Value tensor, Size offset) {
  auto argument = dyn_cast<BlockArgument>(beforeReshapes(tensor));
  if (!argument)
    throw graph::BuildError("a quantised product needs its operands in memory");
  Index origin(shapeOf(argument).size(), emitter.indices.constant(0));
  return advance(emitter.b, emitter.addressOf(argument, origin)->base,
                 emitter.b.getI8Type(), emitter.indices.materialize(offset));
}

Value QuantizedProduct::blockAt(Size matrix, Size panel, Size group) {
  if (op.getEnds())
    panel = matrix * panels + panel;
  return byteOf(emitter, op.getBlocks(),
                (panel * groups + group) * block.sizeBytes());
}

Value QuantizedProduct::roundedAt(Size row, Size group) {
  return byteOf(emitter, op.getRows(),
                (row * groups + group) * RoundedGroup::kSizeBytes);
}

Value QuantizedProduct::load(Value base, Size offsetBytes, Type type,
                             int64_t lanes) {
  ImplicitLocOpBuilder &b = emitter.b;
  Value pointer =
      advance(b, base, b.getI8Type(), emitter.indices.materialize(offsetBytes));
  return lanes == 1 ? loadScalar(b, pointer, type)
                    : loadVector(b, pointer, type, lanes);
}

Value QuantizedProduct::loadWords(Value blockStart, Size line, Size column) {
  return load(blockStart,
              line * QuantizedBlock::kLineBytes + column * kWordDepth +
                  QuantizedBlock::kScaleBytes,
              emitter.b.getI32Type(), dots.lanes());
}

Value QuantizedProduct::loadScales(Value blockStart, Size column) {
  return load(blockStart, column * 2, emitter.b.getBF16Type(), dots.lanes());
}

Value QuantizedProduct::loadRowWord(Value rounded, Size line, int64_t half) {
  return load(rounded, line * kWordDepth + half * kGroupDepth / 2,
              emitter.b.getI32Type());
}

Value QuantizedProduct::loadStart(Value rounded) {
  return load(rounded,
              emitter.indices.constant(RoundedGroup::kStartOffsetBytes),
              emitter.b.getI32Type());
}

Value QuantizedProduct::addGroup(Value total, Value sum, Value rounded,
                                 Value scales) {
  ImplicitLocOpBuilder &b = emitter.b;
  Type f32 = b.getF32Type();
  Value scale = load(
      rounded, emitter.indices.constant(RoundedGroup::kScaleOffsetBytes), f32);
  Value terms = emitBinary(b, BinaryKind::Mul,
                           dots.finish(sum, loadStart(rounded)), scale, f32);
  return LLVM::FMulAddOp::create(b, terms, scales, total);
}

void QuantizedProduct::finish(Value totals, Size row, Size column,
                              const Lanes &lanes) {
  Index index = delinearize(emitter.indices.assumeBelow(row, rows),
                            shapeOf(op).drop_back());
  index.push_back(column);
  emitter.define(op, index, lanes, totals);
  emitter.storeResults(index, lanes);
}

Value dequantizeElement(KernelEmitter &emitter, plan::DequantizeOp op,
                        ArrayRef<Size> index, const Lanes &lanes) {
  ImplicitLocOpBuilder &b = emitter.b;
  QuantizedBlock block{op.getBits()};
  Type i64 = b.getI64Type(), f32 = b.getF32Type();
  Size row = index.drop_back().back(), depth = mod(row, kGroupDepth);
  Size column = mod(index.back(), QuantizedBlock::kColumns);
  auto readByte = [&](Size offset) {
    Index at(index.drop_back(2));
    at.append({floorDiv(index.back(), QuantizedBlock::kColumns),
               floorDiv(row, kGroupDepth), offset});
    return emitCast(b, emitter.element(op.getBlocks(), at, lanes),
                    graph::elementTypeOf(op.getBlocks()), i64);
  };

  Size word = floorDiv(depth, kWordDepth);
  Value level = readByte(mod(word, block.lines()) * QuantizedBlock::kLineBytes +
                         column * kWordDepth + mod(depth, kWordDepth) +
                         QuantizedBlock::kScaleBytes);
  Value shifted[] = {
      level, emitter.indices.materialize(floorDiv(word, block.lines()) * 4)};
  matchLanes(b, shifted);
  level = arith::ShRUIOp::create(b, shifted[0], shifted[1]);
  level =
      emitBinary(b, BinaryKind::And, level,
                 emitter.indices.materialize(2 * block.zeroLevel() - 1), i64);
  level = emitBinary(b, BinaryKind::Sub, level,
                     emitter.indices.materialize(block.zeroLevel()), i64);

  Value low = readByte(column * 2), high = readByte(column * 2 + 1);
  high = emitBinary(b, BinaryKind::Mul, high, emitter.indices.materialize(256),
                    i64);
  Value scale =
      fromStorage(b,
                  emitCast(b, emitBinary(b, BinaryKind::Or, low, high, i64),
                           i64, b.getI16Type()),
                  b.getBF16Type());
  Type i32 = b.getI32Type();
  return emitBinary(b, BinaryKind::Mul,
                    emitCast(b, emitCast(b, level, i64, i32), i32, f32), scale,
                    f32);
}

} // namespace raddle::codegen
