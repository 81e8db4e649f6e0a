// The loops of a kernel around a matrix product.
//
// A task owns a block of the result. It adds up products over slices of the
// depth in scratch memory, and then runs the rest of the kernel on the sums.
// The slices are the same for all sizes, which fixes the order of additions.
//
// With few rows, reading the weights takes longer than multiplying. Then a task
// owns a narrow strip of columns, and reads its panels from end to end.

#include "passes/codegen/BlockProduct.h"
#include "passes/codegen/Groups.h"
#include "passes/codegen/Schedules.h"
#include "passes/codegen/Strips.h"

namespace raddle::codegen {

/// Deep enough that a tile seldom stops to add its sums to memory. A right side
/// that is packed as it is met shares the cache with its source.
constexpr int64_t kSliceDepth = 384, kPackedSliceDepth = 256;
/// A slice of a panel that is larger than this is taken in passes, each of
/// which stays in the first-level cache while all the rows meet it.
constexpr int64_t kMostSliceBytes = 24 << 10, kPassDepth = 128;
/// Enough rows that a slice takes longer to multiply than to fetch from memory.
constexpr int64_t kBlockTiles = 32;
/// A left side that is packed keeps a slab of its depth, and so gets fewer
/// rows.
constexpr int64_t kPackedBlockTiles = 16;
constexpr int64_t kSlabDepth = 8192;
/// A right side that is packed as it is met needs more rows to repay that.
constexpr int64_t kPackingBlockTiles = 44;
constexpr int64_t kPackingStripTiles = 16;
/// With so many, it is not worth packing both sides for a strip of a block.
constexpr int64_t kManyBlocks = 32;
constexpr int64_t kBlockColumns = 64;
/// Several slabs are packed anew for each block, which needs more columns.
constexpr int64_t kDeepBlockColumns = 256;
/// The most rows that stream the weights. Experts share theirs out.
constexpr int64_t kFewRows = 16, kFewGroupedRows = 64;
/// Memory gives several panels at once faster than one. A single row has the
/// registers for them all.
constexpr int64_t kStripColumns = 32, kOneRowStripColumns = 64;

/// `tensor` without a cast that loading it does anyway.
static Value beforeWidening(Value tensor) {
  auto cast = tensor.getDefiningOp<graph::CastOp>();
  if (cast && cast.getType().getElementType().isF32() &&
      registerType(graph::elementTypeOf(cast.getInput())).isF32())
    return cast.getInput();
  return tensor;
}

/// The dimensions that were flattened into the last one of `tensor`, such as
/// the taps and the channels of a convolution's windows.
static Shape unflattenLast(Value tensor) {
  Size last = graph::shapeOf(tensor).back();
  ArrayRef<Size> source =
      graph::shapeOf(beforeReshapes(beforeWidening(tensor)));
  Shape factors;
  for (Size extent : llvm::reverse(source)) {
    if (extent.is(1))
      continue;
    factors.insert(factors.begin(), extent);
    if (graph::product(last.getContext(), factors) == last)
      return factors;
  }
  return {last};
}

namespace {
class MatmulSchedule {
public:
  MatmulSchedule(KernelEmitter &emitter, Operation *op)
      : emitter(emitter), indices(emitter.indices), op(op),
        lhs(op->getOperand(0)), rhs(beforeWidening(op->getOperand(1))),
        result(op->getResult(0)),
        type(registerType(graph::elementTypeOf(result))),
        zero(indices.constant(0)),
        batchShape(graph::shapeOf(isa<graph::GroupedOuterOp>(op) ? result : rhs)
                       .drop_back(2)),
        rowShape(graph::shapeOf(lhs).drop_back().drop_front(
            isa<graph::MatmulOp>(op) ? batchShape.size() : 0)),
        rows(graph::product(op->getContext(), rowShape)),
        depth(graph::typeOf(rhs).getDim(-2)),
        columns(graph::typeOf(rhs).getDim(-1)), summed{zero, depth} {}

  void emit() {
    Index anyBatch;
    for (auto [i, extent] : llvm::enumerate(batchShape))
      anyBatch.push_back(indexSize("batch" + Twine(i), extent));
    Matrix wholeLhs = lhsMatrix(anyBatch, {zero, rows}, {zero, depth});
    Matrix wholeRhs{rhs, depth, columns, [&](Size k, Size column) {
                      return rhsIndex(anyBatch, k, column);
                    }};
    lhsRowStride = wholeLhs.rowStride(emitter);
    rhsRowStride = wholeRhs.rowStride(emitter);
    rhsColumnStride = wholeRhs.columnStride(emitter);
    readsLhs = isReadable(wholeLhs);
    readsRhs = isInPanels(anyBatch);
    sliceDepth = readsRhs ? kSliceDepth : kPackedSliceDepth;

    Size hasFew = oneIfRowsAreFew(), hasMany = -hasFew + 1;
    Size hasOne = hasFew * oneIfRowIsAlone();
    hasFew = hasFew - hasOne;
    BlockGrid blocks = planBlocks();
    StripGrid strips = planStrips(kStripColumns),
              rowStrips = planStrips(kOneRowStripColumns);
    Span tasks = emitter.declareTasks(hasOne * rowStrips.countTasks() +
                                      hasFew * strips.countTasks() +
                                      hasMany * countTasks(emitter, blocks));
    auto onlyIf = [&](Size flag, function_ref<void()> body) {
      if (flag.is(1))
        body();
      else if (!flag.is(0))
        when(emitter, emitter.isBelow(zero, flag), body);
    };
    onlyIf(hasMany, [&] { emitBlocks(blocks, tasks); });
    onlyIf(hasFew, [&] { emitStrips(strips, tasks, /*isOneRow=*/false); });
    onlyIf(hasOne, [&] { emitStrips(rowStrips, tasks, /*isOneRow=*/true); });
  }

private:
  bool isGrouped() const { return isa<graph::GroupedMatmulOp>(op); }
  /// The batch of a grouped product is its groups, which tasks do not cut.
  ArrayRef<Size> taskBatchShape() const {
    return isGrouped() ? ArrayRef<Size>() : batchShape;
  }
  int64_t fewRows() const { return isGrouped() ? kFewGroupedRows : kFewRows; }

  /// 0 if that cannot be so for any input.
  Size oneIfRowsAtMost(int64_t count) {
    Size least = substitute(rows, [&](Size atom) {
      return atom.getKind() == graph::SizeKind::Symbol ? zero + 1 : Size();
    });
    return least.getValue() > count ? zero : oneIfAtMost(rows, zero + count);
  }

  Size oneIfRowsAreFew() {
    return readsRhs ? oneIfRowsAtMost(fewRows()) : zero;
  }

  Size oneIfRowIsAlone() {
    if (isGrouped() || type.getIntOrFloatBitWidth() > 32 ||
        kOneRowStripColumns % emitter.target.panelColumns != 0 ||
        kOneRowStripColumns >
            emitter.target.tileRows * emitter.target.tileColumns)
      return zero;
    return oneIfRowsAtMost(1) * minOf(rows, 1);
  }

  BlockGrid planBlocks() {
    const Target &target = emitter.target;
    panelWidth = productWidth(
        target, readsRhs ? minOf(columns, target.tileColumns) : columns);
    int64_t blockTiles = !readsRhs  ? kPackingBlockTiles
                         : readsLhs ? kBlockTiles
                                    : kPackedBlockTiles;
    mostRows = blockTiles * target.tileRows;
    Partition rowBlocks = Partition::even(rows, mostRows, target.tileRows);
    int64_t blockColumns =
        slabs().count.is(1) ? kBlockColumns : kDeepBlockColumns;
    Partition columnBlocks(
        columns, std::max<int64_t>(blockColumns / panelWidth, 1) * panelWidth);
    BlockGrid grid{taskBatchShape(), rowBlocks, columnBlocks,
                   /*rowWork=*/(depth + 1) * columnBlocks.step};
    if (!readsRhs) {
      bool hasManyBlocks = provablyAtMost(indices.constant(kManyBlocks),
                                          rowBlocks.count * columnBlocks.count);
      grid.stripTiles =
          !readsLhs && hasManyBlocks ? blockTiles : kPackingStripTiles;
    }
    return grid;
  }

  void allocate(Size blockRows, Size blockColumns) {
    sums = MemoryBlock::allocate(emitter, type, blockRows, blockColumns);
    carry.reset();
    // A stream's prefetches take room in that cache too.
    if (!blockRows.is(1) && !provablyAtMost(depth, zero + kPassDepth) &&
        (streams ||
         sliceDepth * panelWidth * int64_t(sizeof(float)) > kMostSliceBytes))
      carry =
          MemoryBlock::allocate(emitter, type, blockRows, zero + panelWidth);
    if (!readsLhs)
      allocatePackedLhs(blockRows);
    if (!readsRhs)
      packedRhs =
          MemoryBlock::allocate(emitter, type, indices.constant(sliceDepth),
                                indices.constant(sheetWidth()));
  }

  /// The columns that are packed at once: whole lines of memory, in a row.
  int64_t sheetWidth() const {
    return readsRhs
               ? panelWidth
               : std::max<int64_t>(kBlockColumns / panelWidth, 1) * panelWidth;
  }

  void emitBlocks(const BlockGrid &grid, Span tasks) {
    allocate(grid.rows.step, grid.columns.step);
    forEachBlock(emitter, grid, tasks,
                 [&](ArrayRef<Size> batch, Span rowSpan, Span columnSpan) {
                   forEachMatrix(batch, rowSpan, grid.rows.step, columnSpan);
                 });
  }

  int64_t inWholePanels(int64_t width) const {
    return llvm::alignTo(width, emitter.target.panelColumns);
  }

  StripGrid planStrips(int64_t width) {
    return {graph::product(op->getContext(), taskBatchShape()),
            ceilDiv(columns, inWholePanels(width)),
            depth * inWholePanels(width) * sizeBytes(rhs)};
  }

  void emitStrips(const StripGrid &grid, Span tasks, bool isOneRow) {
    streams = true;
    stripColumns =
        inWholePanels(isOneRow ? kOneRowStripColumns : kStripColumns);
    panelWidth = isOneRow ? stripColumns
                          : std::min(stripColumns, emitter.target.tileColumns);
    mostRows = fewRows();
    Size blockRows = isOneRow ? zero + 1 : minOf(rows, mostRows);
    allocate(blockRows, indices.constant(panelWidth));
    forEachStripRun(emitter, grid, tasks, [&](Size pass, Span run) {
      Index batch = delinearize(pass, taskBatchShape());
      Span rowSpan{zero,
                   isOneRow ? blockRows : indices.named(rows, blockRows + 1)};
      forEachMatrix(batch, rowSpan, blockRows, run);
    });
  }

  /// Emits the part of the rows that meets each matrix on the right. `part` is
  /// a block's columns, or if the product streams, a run of strips.
  void forEachMatrix(ArrayRef<Size> batch, Span rowSpan, Size blockRows,
                     Span part) {
    auto emitPart = [&](ArrayRef<Size> matrix, Value exists, Span piece) {
      if (!streams)
        return emitBlock(matrix, exists, piece, part);
      Partition panels(columns, panelWidth);
      int64_t perStrip = stripColumns / panelWidth;
      Size first = part.first * perStrip;
      indices.forEach(
          minOf(part.count * perStrip, panels.count - first), [&](Size i) {
            emitBlock(matrix, exists, piece,
                      panels[indices.named(first + i, panels.count)]);
          });
    };
    if (auto grouped = dyn_cast<graph::GroupedMatmulOp>(op))
      return forEachGroupIn(emitter, grouped.getEnds(), rowSpan, blockRows,
                            rows, emitPart);
    if (auto outer = dyn_cast<graph::GroupedOuterOp>(op))
      summed = spanOfGroup(emitter, outer.getEnds(), batch.front(), depth);
    emitPart(batch, /*exists=*/{}, rowSpan);
  }

  /// The sums are zeros if `exists` is given, and false.
  void emitBlock(ArrayRef<Size> batch, Value exists, Span rowSpan,
                 Span columnSpan) {
    if (accumulates())
      clearSums(rowSpan, columnSpan);
    if (exists)
      when(emitter, exists, [&] { multiply(batch, rowSpan, columnSpan); });
    else
      multiply(batch, rowSpan, columnSpan);
    finish(batch, rowSpan, columnSpan);
  }

  /// An index of `tensor`, which is the left side or the result.
  Index indexInRow(Value tensor, ArrayRef<Size> batch, Size row, Size column) {
    Index index(
        batch.take_front(graph::shapeOf(tensor).size() - rowShape.size() - 1));
    index.append(delinearize(indices.assumeBelow(row, rows), rowShape));
    index.push_back(column);
    return index;
  }

  Matrix lhsMatrix(ArrayRef<Size> batch, Span rowSpan, Span depthSpan) {
    auto indexOf = [=, this](Size row, Size k) {
      return indexInRow(lhs, batch, rowSpan.first + row, depthSpan.first + k);
    };
    Matrix matrix{lhs, rowSpan.count, depthSpan.count, indexOf};
    if (depthSpan.count == depth)
      matrix.columnShape = unflattenLast(lhs);
    return matrix;
  }

  Index rhsIndex(ArrayRef<Size> batch, Size k, Size column) const {
    Index index(batch.take_front(graph::shapeOf(rhs).size() - 2));
    index.append({k, column});
    return index;
  }

  /// Whether the rows of the left side can be used where they lie.
  bool isReadable(const Matrix &matrix) {
    return graph::elementTypeOf(lhs) == type &&
           matrix.columnStride(emitter) == indices.constant(1);
  }

  /// Whether the right side lies in panels, the last of which can be read whole
  /// too.
  bool isInPanels(ArrayRef<Size> batch) {
    int64_t width = emitter.target.panelColumns;
    Size panel = indexSize("panel", ceilDiv(columns, width));
    Size column = indexSize("column", indices.constant(width));
    Size k = indexSize("k", depth);
    std::optional<Address> address =
        emitter.addressOf(rhs, rhsIndex(batch, k, panel * width + column));
    if (!address)
      return false;
    auto alongRow = linearIn(address->offset, column);
    auto alongColumn = linearIn(address->offset, k);
    if (!alongRow || !alongRow->slope.is(1) || !alongColumn ||
        !alongColumn->slope.is(width))
      return false;
    // If the argument consists of whole panel rows, it holds all of any that
    // starts in it.
    Value argument = rhs;
    while (Operation *view = argument.getDefiningOp())
      argument = view->getOperand(0);
    return mod(alongRow->offset, width).is(0) &&
           mod(graph::typeOf(argument).getNumElements(), width).is(0);
  }

  /// The parts of the depth that are packed at once. A window's stays whole.
  Partition slabs() {
    if (readsLhs ||
        (isa<graph::MatmulOp>(op) && unflattenLast(lhs).size() > 1) ||
        provablyAtMost(depth, indices.constant(kSlabDepth)))
      return {summed.count, summed.count, indices.constant(1)};
    return {summed.count, kSlabDepth};
  }

  Span slabAt(Size slab) {
    Span span = slabs()[slab];
    return {summed.first + span.first, span.count};
  }

  void allocatePackedLhs(Size blockRows) {
    packedLhs = MemoryBlock::allocate(emitter, type, blockRows,
                                      minOf(depth, slabs().step));
    packedLhsNumber =
        emitter.allocateScratch(indices.constant(sizeof(int64_t)));
    storeScalar(emitter.b, indices.materialize(-1), packedLhsNumber,
                emitter.b.getI64Type());
  }

  /// Packs these rows of a slab, unless they were the last to be packed.
  void packLhs(ArrayRef<Size> batch, Span rowSpan, Size slab) {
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

  Value pointerTo(Value tensor, ArrayRef<Size> index) {
    Address address = *emitter.addressOf(tensor, index);
    return advance(emitter.b, address.base, graph::elementTypeOf(tensor),
                   indices.materialize(address.offset));
  }

  /// A single slice writes the sums, which then need no clearing.
  bool accumulates() const {
    return !isa<graph::MatmulOp>(op) || !provablyNonNegative(depth - 1) ||
           !provablyAtMost(depth, zero + sliceDepth);
  }

  void clearSums(Span rowSpan, Span columnSpan) {
    sums.fill(emitter, 0, rowSpan.count, roundUp(columnSpan.count, panelWidth));
  }

  void multiply(ArrayRef<Size> batch, Span rowSpan, Span columnSpan) {
    indices.forEach(slabs().count, [&](Size slab) {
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
          return pointerTo(lhs, indexInRow(lhs, batch, rowSpan.first + row,
                                           depthSpan.first));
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
  Size lhsStride() const {
    return packedLhs ? packedLhs->stride : lhsRowStride;
  }

  void emitProduct(const BlockProduct &product) {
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
  void multiplyInPlace(BlockProduct product, ArrayRef<Size> batch,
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
  void multiplyPacked(BlockProduct product, ArrayRef<Size> batch,
                      Span depthSpan, Span sheetSpan, Value next) {
    pack(emitter,
         {rhs, depthSpan.count, sheetSpan.count,
          [&](Size k, Size column) {
            return rhsIndex(batch, depthSpan.first + k,
                            sheetSpan.first + column);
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
        runs->first = advance(
            emitter.b, next, emitter.b.getI8Type(),
            indices.materialize(panel * runs->count * runs->strideBytes));
        product.scattered = {*runs};
      }
      emitProduct(product);
    });
  }

  /// Where the slice of a sheet that starts at `first` lies, if that is
  /// regular.
  std::optional<Runs> runsOfSheet(Value first) const {
    Size one = zero + 1;
    int64_t bytes = sizeBytes(rhs);
    if (provablyAtMost(depth, zero + sliceDepth) &&
        provablyAtMost(columns, zero + sheetWidth()))
      return std::nullopt; // There is no other.
    if (rhsColumnStride == one && rhsRowStride)
      return Runs{first, minOf(depth, sliceDepth), rhsRowStride * bytes,
                  sheetWidth() * bytes};
    if (rhsRowStride == one && rhsColumnStride)
      return Runs{first, minOf(columns, sheetWidth()), rhsColumnStride * bytes,
                  sliceDepth * bytes};
    return std::nullopt;
  }

  static int64_t sizeBytes(Value tensor) {
    return storageType(graph::elementTypeOf(tensor)).getIntOrFloatBitWidth() /
           8;
  }

  /// Has `product` fetch its panels a little ahead of itself, and from their
  /// ends on, those of the next product.
  void streamRhs(BlockProduct &product, Span depthSpan) {
    int64_t count = std::ssize(product.rhs);
    int64_t rowBytes = emitter.target.panelColumns * sizeBytes(rhs);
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
  Value upcoming(ArrayRef<Size> batch, Span depthSpan, Span sheetSpan,
                 Span columnSpan) {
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
  void finish(ArrayRef<Size> batch, Span rowSpan, Span columnSpan) {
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

  KernelEmitter &emitter;
  Indices &indices;
  Operation *op;
  Value lhs, rhs, result;
  /// The type of the sums, and of all packed elements.
  Type type;
  Size zero;
  /// The dimensions of the left side that the right side lacks are all rows.
  ArrayRef<Size> batchShape, rowShape;
  Size rows, depth, columns;
  /// The part of the depth that the block at hand sums over.
  Span summed;

  /// As `Matrix` gives them.
  Size lhsRowStride, rhsRowStride, rhsColumnStride;
  bool readsLhs = false, readsRhs = false;
  /// The code at hand is that for few rows.
  bool streams = false;
  int64_t sliceDepth = 0, stripColumns = 0, panelWidth = 0, mostRows = 0;
  MemoryBlock sums;
  /// Empty unless slices are taken in passes.
  std::optional<MemoryBlock> carry;
  /// Empty for a side that is read in place.
  std::optional<MemoryBlock> packedLhs, packedRhs;
  /// Points to a number that tells which rows `packedLhs` holds.
  Value packedLhsNumber;
};
} // namespace

void scheduleMatmul(KernelEmitter &emitter, Operation *product) {
  MatmulSchedule(emitter, product).emit();
}

} // namespace raddle::codegen
