// Finding tokens in a paged cache, and scoring its keys.

#include "passes/codegen/PagedCache.h"

#include "dialects/graph/Builder.h"

#include <limits>

namespace raddle::codegen {

using graph::BinaryKind;
using graph::kPageSlots;
using graph::shapeOf;

PageTable::PageTable(KernelEmitter &emitter, Operation *op, Value cache,
                     const graph::TokenPlaces &places, Size positionLimit)
    : emitter(emitter), op(op), cache(cache), places(places) {
  graph::Builder b(op->getLoc(), op);
  ArrayRef<Size> shape = shapeOf(places.pageTable);
  Size spanned = shape[1] * kPageSlots;
  pages = b.reshape(b.broadcast(b.unsqueeze(places.pageTable, 2),
                                {shape[0], shape[1], b.size(kPageSlots)}),
                    {shape[0], spanned});
  if (positionLimit)
    pages = b.slice(pages, 1, b.size(0), minOf(spanned, positionLimit));
}

void PageTable::guard(Size token, function_ref<void()> body) {
  Size zero = emitter.indices.constant(0), one = emitter.indices.constant(1);
  Size entries = graph::typeOf(pages).getNumElements();
  Size room = minOf(entries, shapeOf(cache)[0]);
  when(emitter, emitter.isBelow(room, one), [&] {
    Place place = placeOf(token);
    when(emitter, emitter.isBelow(zero, entries), [&] { pageOf(place); });
  });
  when(emitter, emitter.isBelow(zero, room), body);
}

PageTable::Place PageTable::placeOf(Size token) {
  Index found = emitter.lookUp(op, pages, {places.sequences, places.positions},
                               0, /*wraps=*/false, token, {});
  return {found[0], found[1]};
}

Value PageTable::isFollowed(Size token, Size end) {
  Size one = emitter.indices.constant(1);
  Place here = placeOf(token);
  Place next = placeOf(emitter.indices.named(minOf(token + 1, end - 1),
                                             shapeOf(places.positions)[0]));
  Value isSame = emitter.isBelow(next.sequence - here.sequence, one);
  Value isNext = emitter.isBelow(next.position - here.position - 1, one);
  return emitBinary(emitter.b, BinaryKind::And, isSame, isNext,
                    isSame.getType());
}

Size PageTable::pageOf(Place place) {
  Size position = emitter.indices.named(place.position, positionLimit());
  return emitter.lookUp(op, cache, pages, 0, /*wraps=*/false,
                        {place.sequence, position}, {})[0];
}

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
