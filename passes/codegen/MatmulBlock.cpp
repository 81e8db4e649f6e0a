// Packs, prefetches and multiplies the slices of one block of a product.

#include "passes/codegen/MatmulBlock.h"

#include "passes/codegen/Strips.h"

namespace raddle::codegen {

/// Deep enough that a tile seldom stops to add its sums to memory. A right side
/// that is packed as it is met shares the cache with its source.
constexpr int64_t kSliceDepth = 384, kPackedSliceDepth = 256;
/// A stream takes a slice in passes, each of which stays in the first-level
/// cache, beside the prefetches, while all the rows meet it.
constexpr int64_t kPassDepth = 128;

MatmulBlock::MatmulBlock(const MatmulOperands &operands, const Tiling &tiling)
    : MatmulOperands(operands), mostRows(tiling.mostRows),
      panelWidth(tiling.panelWidth),
      sliceDepth(readsRhs ? kSliceDepth : kPackedSliceDepth),
      streams(tiling.streams), summed{zero, depth} {
  auto allocate = [&](Size height, Size width) {
    return MemoryBlock::allocate(emitter, type, height, width);
  };
  sums = allocate(tiling.rows, tiling.columns);
  if (streams && !tiling.rows.is(1) &&
      !provablyAtMost(depth, zero + kPassDepth))
    carry = allocate(tiling.rows, zero + panelWidth);
  if (!readsLhs) {
    packedLhs = allocate(tiling.rows, minOf(depth, slabsOf(depth).step));
    packedLhsNumber =
        emitter.allocateScratch(indices.constant(sizeof(int64_t)));
    storeScalar(emitter.b, indices.materialize(-1), packedLhsNumber,
                emitter.b.getI64Type());
  }
  if (!readsRhs)
    packedRhs =
        allocate(indices.constant(sliceDepth), indices.constant(sheetWidth()));
}

void MatmulBlock::emit(ArrayRef<Size> batch, Value exists, Span rowSpan,
                       Span columnSpan) {
  if (accumulates())
    sums.fill(emitter, 0, rowSpan.count, roundUp(columnSpan.count, panelWidth));
  if (exists)
    when(emitter, exists, [&] { multiply(batch, rowSpan, columnSpan); });
  else
    multiply(batch, rowSpan, columnSpan);
  finish(batch, rowSpan, columnSpan);
}

/// The columns that are packed at once: whole lines of memory, in a row.
int64_t MatmulBlock::sheetWidth() const {
  return readsRhs
             ? panelWidth
             : std::max<int64_t>(kBlockColumns / panelWidth, 1) * panelWidth;
}

Span MatmulBlock::slabAt(Size slab) {
  Span span = slabsOf(summed.count)[slab];
  return {summed.first + span.first, span.count};
}

/// Packs these rows of a slab, unless they were the last to be packed.
void MatmulBlock::packLhs(ArrayRef<Size> batch, Span rowSpan, Size slab) {
  Size first =
      linearize(op->getContext(), batch, batchShape) * rows + rowSpan.first;
  Size number = (first * ceilDiv(depth, kSlabDepth) + slab) * (mostRows + 1) +
                rowSpan.count;
  ImplicitLocOpBuilder &b = emitter.b;
  Type i64 = b.getI64Type();
  Value wanted = indices.materialize(number);
  Value held = loadScalar(b, packedLhsNumber, i64);
  when(emitter, emitCompare(b, graph::Predicate::Ne, held, wanted, i64), [&] {
    Span span = slabAt(slab);
    pack(emitter, lhsMatrix(batch, rowSpan, span), *packedLhs, span.count);
    storeScalar(b, wanted, packedLhsNumber, i64);
  });
}

Value MatmulBlock::pointerTo(Value tensor, ArrayRef<Size> index) {
  Address address = *emitter.addressOf(tensor, index);
  return advance(emitter.b, address.base, graph::elementTypeOf(tensor),
                 indices.materialize(address.offset));
}

/// A single slice writes the sums, which then need no clearing.
bool MatmulBlock::accumulates() const {
  return !isa<graph::MatmulOp>(op) || !provablyNonNegative(depth - 1) ||
         !provablyAtMost(depth, zero + sliceDepth);
}

void MatmulBlock::multiply(ArrayRef<Size> batch, Span rowSpan,
                           Span columnSpan) {
  indices.forEach(slabsOf(summed.count).count, [&](Size slab) {
    if (packedLhs)
      packLhs(batch, rowSpan, slab);
    Span slabSpan = slabAt(slab);
    Partition slices(slabSpan.count, sliceDepth);
    indices.forEach(slices.count, [&](Size slice) {
      Span within = slices[slice];
      Span depthSpan{slabSpan.first + within.first, within.count};
      auto lhsRow = [&](Size row) {
        if (packedLhs)
          return packedLhs->pointer(emitter, row, within.first);
        return pointerTo(
            lhs, indexInRow(lhs, batch, rowSpan.first + row, depthSpan.first));
      };
      BlockProduct product{.rows = rowSpan.count,
                           .depth = depthSpan.count,
                           .width = panelWidth,
                           .lhsRow = lhsRow,
                           .accumulates = accumulates()};
      Partition sheets(columnSpan.count, sheetWidth());
      indices.forEach(sheets.count, [&](Size sheet) {
        Span part = sheets[sheet];
        Span sheetSpan{columnSpan.first + part.first, part.count};
        product.sums = sums.from(emitter, zero, part.first);
        Value next = streams
                         ? Value()
                         : upcoming(batch, depthSpan, sheetSpan, columnSpan);
        if (packedRhs)
          multiplyPacked(product, batch, depthSpan, sheetSpan, next);
        else
          multiplyInPlace(product, batch, depthSpan, sheetSpan, next);
      });
    });
  });
}

/// Null unless the rows that products read are evenly spaced.
Size MatmulBlock::lhsStride() const {
  return packedLhs ? packedLhs->stride : lhsRowStride;
}

void MatmulBlock::emitProduct(const BlockProduct &product) {
  auto emitWhole = [&](const BlockProduct &whole) {
    if (lhsStride())
      callBlockProduct(emitter, whole, lhsStride());
    else
      emitBlockProduct(emitter, whole);
  };
  if (carry)
    forEachPass(emitter, product, kPassDepth, *carry, emitWhole);
  else
    emitWhole(product);
}

/// Multiplies by a slice of a stored panel, and fetches the one at `next`.
void MatmulBlock::multiplyInPlace(BlockProduct product, ArrayRef<Size> batch,
                                  Span depthSpan, Span panelSpan, Value next) {
  int64_t stored = emitter.target.panelColumns;
  Type elementType = graph::elementTypeOf(rhs);
  for (int64_t i = 0; i * stored < panelWidth; ++i) {
    // A tile that reaches past the last stored panel reads that one again.
    Size column =
        i == 0 ? zero
               : minOf(floorDiv(panelSpan.count - 1, stored), i) * stored;
    product.rhs.push_back({pointerTo(rhs, rhsIndex(batch, depthSpan.first,
                                                   panelSpan.first + column)),
                           elementType, indices.constant(stored)});
    if (!streams)
      product.upcoming.push_back(
          advance(emitter.b, next, elementType,
                  indices.materialize(depth * (i * stored))));
  }
  if (streams)
    streamRhs(product, depthSpan);
  emitProduct(product);
}

/// Packs a slice of a sheet and multiplies by it. Each of its panels fetches
/// a share of the one at `next`.
void MatmulBlock::multiplyPacked(BlockProduct product, ArrayRef<Size> batch,
                                 Span depthSpan, Span sheetSpan, Value next) {
  pack(emitter,
       {rhs, depthSpan.count, sheetSpan.count,
        [&](Size k, Size column) {
          return rhsIndex(batch, depthSpan.first + k, sheetSpan.first + column);
        }},
       *packedRhs, roundUp(sheetSpan.count, panelWidth));
  // Blocks this tall outgrow the second-level cache. With narrower vectors, a
  // sheet has several panels, and fetching for each costs more than it saves.
  if (lhsStride() && emitter.target.tileColumns >= kBlockColumns)
    product.lhsAhead = lhsStride() * emitter.target.tileRows;
  MemoryBlock sheetSums = product.sums;
  std::optional<Runs> runs = runsOfSheet(next);
  indices.forEach(ceilDiv(sheetSpan.count, panelWidth), [&](Size panel) {
    product.rhs = {packedRhs->from(emitter, zero, panel * panelWidth)};
    product.sums = sheetSums.from(emitter, zero, panel * panelWidth);
    if (runs) {
      runs->count = ceilDiv(runs->count, sheetWidth() / panelWidth);
      runs->first =
          advance(emitter.b, next, emitter.b.getI8Type(),
                  indices.materialize(panel * runs->count * runs->strideBytes));
      product.scattered = {*runs};
    }
    emitProduct(product);
  });
}

/// Where the slice of a sheet that starts at `first` lies, if that is
/// regular.
std::optional<Runs> MatmulBlock::runsOfSheet(Value first) const {
  Size one = zero + 1;
  if (provablyAtMost(depth, zero + sliceDepth) &&
      provablyAtMost(columns, zero + sheetWidth()))
    return std::nullopt; // There is no other.
  if (rhsColumnStride == one && rhsRowStride)
    return Runs{first, minOf(depth, sliceDepth), rhsRowStride * rhsElementBytes,
                sheetWidth() * rhsElementBytes};
  if (rhsRowStride == one && rhsColumnStride)
    return Runs{first, minOf(columns, sheetWidth()),
                rhsColumnStride * rhsElementBytes,
                sliceDepth * rhsElementBytes};
  return std::nullopt;
}

/// Has `product` fetch its panels a little ahead of itself, and from their
/// ends on, those of the next product.
void MatmulBlock::streamRhs(BlockProduct &product, Span depthSpan) {
  int64_t count = std::ssize(product.rhs);
  int64_t rowBytes = emitter.target.panelColumns * rhsElementBytes;
  // The first of several tiles reads a slice, and fetches only its share.
  int64_t tileRows = streamingTileRows(emitter.target, panelWidth);
  Size ahead = oneIfAtMost(indices.constant(tileRows + 1), product.rows) *
                   (kPassDepth * rowBytes) +
               kStreamAheadBytes / count;
  for (const MemoryBlock &block : product.rhs)
    product.upcoming.push_back(advance(emitter.b, block.base,
                                       emitter.b.getI8Type(),
                                       indices.materialize(ahead)));
  product.stream = {(depth - depthSpan.first) * rowBytes - ahead,
                    depth * (rowBytes * (count - 1))};
}

/// The part of the right side that this thread is likely to read next: in the
/// next sheet, or else in the next slice, or else in the next task. Null if
/// it is not in memory.
Value MatmulBlock::upcoming(ArrayRef<Size> batch, Span depthSpan,
                            Span sheetSpan, Span columnSpan) {
  if (!emitter.addressOf(rhs, rhsIndex(batch, zero, zero)))
    return {};
  Size nextColumn = sheetSpan.first + sheetWidth();
  Size nextK = depthSpan.first + sliceDepth;
  auto choose = [&](Size position, Size end, Size k, Size column,
                    Value otherwise) {
    Value isWithin = emitter.isBelow(position, end);
    Value pointer = pointerTo(rhs, rhsIndex(batch, k, column));
    return emitSelect(emitter.b, isWithin, pointer, otherwise);
  };
  Value next = pointerTo(rhs, rhsIndex(batch, zero, zero));
  next = choose(nextColumn, columns, zero, nextColumn, next);
  next = choose(nextK, depth, nextK, columnSpan.first, next);
  return choose(nextColumn, columnSpan.first + columnSpan.count,
                depthSpan.first, nextColumn, next);
}

/// Runs the rest of the kernel on the sums.
void MatmulBlock::finish(ArrayRef<Size> batch, Span rowSpan, Span columnSpan) {
  indices.forEach(rowSpan.count, [&](Size row) {
    indices.forEachVector(
        columnSpan.first, columnSpan.first + columnSpan.count, columns,
        [&](const Lanes &lanes) {
          Address address =
              sums.address(row, lanes.position - columnSpan.first);
          Index index =
              indexInRow(result, batch, rowSpan.first + row, lanes.position);
          emitter.define(result, index, lanes,
                         emitter.load(address, type, lanes));
          emitter.storeResults(index, lanes);
        });
  });
}

} // namespace raddle::codegen
