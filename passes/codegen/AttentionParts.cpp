// Shares out the keys of a paged cache among the parts, and scores them.

#include "passes/codegen/AttentionParts.h"

#include <limits>

namespace raddle::codegen {

using graph::BinaryKind;
using graph::shapeOf;

static int64_t headSize(Size size) {
  std::optional<int64_t> features = size.asConstant();
  if (!features || *features == 0)
    throw graph::BuildError("paged attention needs a fixed head size, not " +
                            size.str());
  return *features;
}

static Size headsInGroup(graph::AttentionPartsOp op) {
  Size heads = shapeOf(op)[1], groups = shapeOf(op.getKeyCache())[1];
  return heads == groups ? graph::constantSize(op.getContext(), 1)
                         : exactDiv(heads, groups).value_or(heads);
}

/// Tiles of about equal height.
static int64_t headsInTile(Size groupHeads, int64_t most) {
  int64_t heads = std::max<int64_t>(groupHeads.asConstant().value_or(most), 1);
  return llvm::divideCeilSigned(heads, llvm::divideCeilSigned(heads, most));
}

AttentionParts::AttentionParts(KernelEmitter &emitter,
                               graph::AttentionPartsOp op, int64_t blockKeys,
                               int64_t mostTileHeads)
    : emitter(emitter), b(emitter.b), indices(emitter.indices), op(op),
      table(emitter, op, op.getKeyCache(),
            {op.getPositions(), op.getSequences(), op.getPageTable()},
            shapeOf(op.getBias())[2]),
      type(graph::elementTypeOf(op)),
      vectorType(VectorType::get(emitter.target.lanes, type)),
      laneCount(emitter.target.lanes), blockKeys(blockKeys),
      keySize(headSize(shapeOf(op.getQuery())[2])),
      valueSize(headSize(shapeOf(op.getValueCache())[3])),
      zero(indices.constant(0)), tokens(shapeOf(op)[0]),
      groups(shapeOf(op.getKeyCache())[1]), groupHeads(headsInGroup(op)),
      parts(shapeOf(op)[2]), tileHeads(headsInTile(groupHeads, mostTileHeads)),
      headTiles(ceilDiv(groupHeads, tileHeads)) {}

Size AttentionParts::firstSeen(Size position) {
  std::optional<int64_t> window = op.getWindow();
  return window ? maxOf(position + 1 - *window, 0) : zero;
}

Span AttentionParts::ownBlocks(Size begin, Size end) {
  Size limit = table.positionLimit() + parts;
  Size first = indices.named(floorDiv(begin, blockKeys), limit);
  if (first.is(0))
    first = part;
  else
    first = indices.named(first + mod(part - first, parts), limit);
  Size count = ceilDiv(ceilDiv(end, blockKeys) - first, parts);
  return {first * blockKeys, indices.named(count, limit)};
}

Size AttentionParts::headAt(Size headTile, Size row) {
  Size within = minOf(headTile * tileHeads + row, groupHeads - 1);
  return indices.named(group * groupHeads + within, shapeOf(op)[1]);
}

Value AttentionParts::scoreOf(Value product, Size token, Size head, Size key,
                              Value isSeen, const Lanes &lanes) {
  double scale = op.getScale().convertToDouble();
  auto times = [&](Value value, double factor) {
    return apply(BinaryKind::Mul, value, number(b, type, factor));
  };
  Value score = times(product, scale);
  if (std::optional<APFloat> cap = op.getCap()) {
    double limit = cap->convertToDouble();
    score = times(
        emitUnary(b, graph::UnaryKind::Tanh, times(score, 1 / limit), type),
        limit);
  }
  if (graph::splatValue(op.getBias()) != 0.0)
    score = apply(BinaryKind::Add, score,
                  emitter.element(op.getBias(), {token, head, key}, lanes));
  return emitSelect(b, isSeen, score,
                    number(b, type, -std::numeric_limits<double>::infinity()));
}

Value AttentionParts::weightOf(Value score, Value peak) {
  return emitUnary(b, graph::UnaryKind::Exp,
                   apply(BinaryKind::Sub, score, peak), type);
}

Value AttentionParts::lowest() {
  return number(b, type,
                type.isF64() ? std::numeric_limits<double>::lowest()
                             : std::numeric_limits<float>::lowest());
}

Value AttentionParts::higher(Value score, Value peak) {
  return emitSelect(b, emitCompare(b, graph::Predicate::Gt, score, peak, type),
                    score, peak);
}

void AttentionParts::storeStatistics(Size token, Size head, Value peak,
                                     Value total) {
  Size column = indices.constant(valueSize);
  emitter.store(peak, emitter.resultAddress(0, {token, head, part, column}),
                type, {});
  emitter.store(total,
                emitter.resultAddress(0, {token, head, part, column + 1}), type,
                {});
}

} // namespace raddle::codegen
