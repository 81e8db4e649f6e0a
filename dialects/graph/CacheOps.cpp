// The rules of the operations on a paged cache.

#include "dialects/graph/CacheOps.h"

#include "dialects/graph/Builder.h"

#define GET_OP_CLASSES
#include "dialects/graph/CacheOps.cpp.inc"

namespace raddle::graph {

void registerCacheOps(GraphDialect &dialect) {
  RegisteredOperationName::insert<CacheWriteOp>(dialect);
  RegisteredOperationName::insert<PagedAttentionOp>(dialect);
  RegisteredOperationName::insert<AttentionPartsOp>(dialect);
  RegisteredOperationName::insert<MergePartsOp>(dialect);
}

template <typename Op> static LogicalResult verifyPlaces(Op op, Size slots) {
  for (Value indices :
       {op.getPositions(), op.getSequences(), op.getPageTable()})
    if (!elementTypeOf(indices).isInteger(64))
      return op.emitOpError(
          "needs positions, sequences and a page table of type i64");
  if (!slots.is(kPageSlots))
    return op.emitOpError("has pages of ")
           << slots.str() << " slots, not " << kPageSlots;
  return success();
}

static StringRef patternOf(CacheWriteOp op) {
  return op.getKeys() ? "n g d w, t g d, t, t, s p -> n g d w"
                      : "n g w d, t g d, t, t, s p -> n g w d";
}

LogicalResult CacheWriteOp::verify() {
  SmallVector<Type> inferred;
  if (failed(inferFromPattern(patternOf(*this), getOperands(),
                              elementTypeOf(getCache()), getLoc(), inferred)) ||
      failed(verifyPlaces(*this, shapeOf(getCache())[getKeys() ? 3 : 2])))
    return failure();
  return verifySameElementType(*this, {getCache(), getRows(), getResult()});
}

Signature CacheWriteOp::getSignature() {
  return *Signature::match(patternOf(*this), getOperandTypes(), /*summed=*/"",
                           /*whole=*/"ndwtsp", /*uncounted=*/"nwsp");
}

template <typename Op> static LogicalResult verifyAttention(Op op) {
  if (typeOf(op.getKeyCache()).getRank() != 4)
    return op.emitOpError("needs a cache of (page, head, feature, slot)");
  if (!isa<FloatType>(elementTypeOf(op.getQuery())))
    return op.emitOpError("is defined only on floats");
  if (op.getWindow().value_or(1) < 1)
    return op.emitOpError("needs a window of one position or more");
  if (op.getCap() && op.getCap()->convertToDouble() <= 0)
    return op.emitOpError("needs a cap above zero");
  if (failed(verifyPlaces(op, shapeOf(op.getKeyCache())[3])))
    return failure();
  return verifySameElementType(
      op, {op.getQuery(), op.getKeyCache(), op.getValueCache(), op.getBias()});
}

LogicalResult PagedAttentionOp::verify() { return verifyAttention(*this); }

constexpr StringLiteral kPartsPattern =
    "t (g r) d, n g d w, n g w e, t, t, s p, t (g r) k -> t (g r)";

LogicalResult AttentionPartsOp::verify() {
  SmallVector<Type> inferred;
  if (failed(inferFromPattern(kPartsPattern, getOperands(),
                              elementTypeOf(*this), getLoc(), inferred)))
    return failure();
  if (getType().getRank() != 4)
    return emitOpError("must give (token, head, part, feature)");
  return verifyAttention(*this);
}

Signature AttentionPartsOp::getSignature() {
  Signature signature =
      *Signature::match(kPartsPattern, getOperandTypes(), /*summed=*/"",
                        /*whole=*/"tgrdenwspk");
  for (Size extent :
       {getType().getDim(2), shapeOf(getValueCache())[3] + kPartStatistics})
    signature.result.push_back(signature.addFactor(extent, FactorKind::Whole));
  return signature;
}

LogicalResult MergePartsOp::verify() {
  if (typeOf(getParts()).getRank() != 4)
    return emitOpError("needs (token, head, part, feature)");
  return success();
}

Signature MergePartsOp::getSignature() {
  Signature signature = *Signature::match(
      "t h s f -> t h", (*this)->getOperandTypes(), /*summed=*/"",
      /*whole=*/"sf");
  signature.result.push_back(signature.addFactor(
      shapeOf(getParts())[3] - kPartStatistics, FactorKind::Whole));
  return signature;
}

TensorType cacheType(CacheKind kind, Size pages, Value rows) {
  Shape shape{pages, shapeOf(rows)[kCacheHeadDim],
              constantSize(rows.getContext(), kPageSlots), shapeOf(rows)[2]};
  if (kind == CacheKind::Keys)
    std::swap(shape[2], shape[3]);
  return TensorType::get(shape, elementTypeOf(rows));
}

Value writeCache(Builder &b, CacheKind kind, Value cache, Value rows,
                 const TokenPlaces &places) {
  return CacheWriteOp::create(b, typeOf(cache).getReplicated(), cache, rows,
                              places.positions, places.sequences,
                              places.pageTable, kind == CacheKind::Keys);
}

Value attendToCache(Builder &b, Value query, Value keyCache, Value valueCache,
                    const TokenPlaces &places,
                    const PagedAttentionOptions &options) {
  Value bias = options.bias ? options.bias : b.splat(0, elementTypeOf(query));
  Shape scores{shapeOf(query)[0], shapeOf(query)[1],
               shapeOf(places.pageTable)[1] * kPageSlots};
  if (typeOf(bias).getRank() > 0 && !typeOf(bias).getDim(-1).is(1))
    scores.back() = typeOf(bias).getDim(-1);
  return PagedAttentionOp::create(
      b, query, keyCache, valueCache, places.positions, places.sequences,
      places.pageTable, b.broadcast(bias, scores),
      b.getF64FloatAttr(options.scale),
      options.window ? b.getI64IntegerAttr(*options.window) : nullptr,
      options.cap ? b.getF64FloatAttr(*options.cap) : nullptr,
      options.zeroesMaskedRows ? b.getUnitAttr() : nullptr);
}

} // namespace raddle::graph
