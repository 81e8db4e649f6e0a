// The loops of a kernel around a matrix product.
//
// A task owns a block of the result.
//
// With few rows, reading the weights takes longer than multiplying. Then a task
// owns a narrow strip of columns, and reads its panels from end to end.

#include "passes/codegen/Groups.h"
#include "passes/codegen/MatmulBlock.h"
#include "passes/codegen/Schedules.h"
#include "passes/codegen/Strips.h"

namespace raddle::codegen {

/// Enough rows that a slice takes longer to multiply than to fetch from memory.
constexpr int64_t kBlockTiles = 32;
/// A left side that is packed keeps a slab of its depth, and so gets fewer
/// rows.
constexpr int64_t kPackedBlockTiles = 16;
/// A right side that is packed as it is met needs more rows to repay that.
constexpr int64_t kPackingBlockTiles = 44;
constexpr int64_t kPackingStripTiles = 16;
/// With so many, it is not worth packing both sides for a strip of a block.
constexpr int64_t kManyBlocks = 32;
/// Several slabs are packed anew for each block, which needs more columns.
constexpr int64_t kDeepBlockColumns = 256;
/// The most rows that stream the weights. Experts share theirs out.
constexpr int64_t kFewRows = 16, kFewGroupedRows = 64;
/// Memory gives several panels at once faster than one. A single row has the
/// registers for them all.
constexpr int64_t kStripColumns = 32, kOneRowStripColumns = 64;

namespace {
class MatmulSchedule : MatmulOperands {
public:
  MatmulSchedule(KernelEmitter &emitter, Operation *op)
      : MatmulOperands(emitter, op) {}

  void emit() {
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

  int64_t blockPanelWidth() const {
    const Target &target = emitter.target;
    return productWidth(target, readsRhs ? minOf(columns, target.tileColumns)
                                         : columns);
  }

  int64_t blockTiles() const {
    return !readsRhs  ? kPackingBlockTiles
           : readsLhs ? kBlockTiles
                      : kPackedBlockTiles;
  }

  BlockGrid planBlocks() {
    int64_t tileRows = emitter.target.tileRows, panelWidth = blockPanelWidth();
    Partition rowBlocks =
        Partition::even(rows, blockTiles() * tileRows, tileRows);
    int64_t blockColumns =
        slabsOf(depth).count.is(1) ? kBlockColumns : kDeepBlockColumns;
    Partition columnBlocks(
        columns, std::max<int64_t>(blockColumns / panelWidth, 1) * panelWidth);
    BlockGrid grid{taskBatchShape(), rowBlocks, columnBlocks,
                   /*rowWork=*/(depth + 1) * columnBlocks.step};
    if (!readsRhs) {
      bool hasManyBlocks = provablyAtMost(indices.constant(kManyBlocks),
                                          rowBlocks.count * columnBlocks.count);
      grid.stripTiles =
          !readsLhs && hasManyBlocks ? blockTiles() : kPackingStripTiles;
    }
    return grid;
  }

  void emitBlocks(const BlockGrid &grid, Span tasks) {
    MatmulBlock block(*this,
                      {.rows = grid.rows.step,
                       .columns = grid.columns.step,
                       .mostRows = blockTiles() * emitter.target.tileRows,
                       .panelWidth = blockPanelWidth(),
                       .streams = false});
    auto emitBlock = [&](ArrayRef<Size> batch, Span rowSpan, Span columnSpan) {
      forEachMatrix(block, batch, rowSpan, grid.rows.step,
                    [&](ArrayRef<Size> matrix, Value exists, Span piece) {
                      block.emit(matrix, exists, piece, columnSpan);
                    });
    };
    forEachBlock(emitter, grid, tasks, emitBlock);
  }

  int64_t inWholePanels(int64_t width) const {
    return llvm::alignTo(width, emitter.target.panelColumns);
  }

  StripGrid planStrips(int64_t width) {
    return {graph::product(op->getContext(), taskBatchShape()),
            ceilDiv(columns, inWholePanels(width)),
            depth * inWholePanels(width) * rhsElementBytes};
  }

  void emitStrips(const StripGrid &grid, Span tasks, bool isOneRow) {
    int64_t stripColumns =
        inWholePanels(isOneRow ? kOneRowStripColumns : kStripColumns);
    int64_t panelWidth =
        isOneRow ? stripColumns
                 : std::min(stripColumns, emitter.target.tileColumns);
    int64_t perStrip = stripColumns / panelWidth;
    Partition panels(columns, panelWidth);
    Size blockRows = isOneRow ? zero + 1 : minOf(rows, fewRows());
    MatmulBlock block(*this, {.rows = blockRows,
                              .columns = indices.constant(panelWidth),
                              .mostRows = fewRows(),
                              .panelWidth = panelWidth,
                              .streams = true});
    forEachStripRun(emitter, grid, tasks, [&](Size pass, Span run) {
      Index batch = delinearize(pass, taskBatchShape());
      Span rowSpan{zero,
                   isOneRow ? blockRows : indices.named(rows, blockRows + 1)};
      Size first = run.first * perStrip;
      Size count = minOf(run.count * perStrip, panels.count - first);
      auto emitRun = [&](ArrayRef<Size> matrix, Value exists, Span piece) {
        indices.forEach(count, [&](Size i) {
          block.emit(matrix, exists, piece,
                     panels[indices.named(first + i, panels.count)]);
        });
      };
      forEachMatrix(block, batch, rowSpan, blockRows, emitRun);
    });
  }

  /// Runs `body` on the part of the rows that meets each matrix on the right.
  void forEachMatrix(
      MatmulBlock &block, ArrayRef<Size> batch, Span rowSpan, Size blockRows,
      function_ref<void(ArrayRef<Size> matrix, Value exists, Span piece)>
          body) {
    if (auto grouped = dyn_cast<graph::GroupedMatmulOp>(op))
      return forEachGroupIn(emitter, grouped.getEnds(), rowSpan, blockRows,
                            rows, body);
    if (auto outer = dyn_cast<graph::GroupedOuterOp>(op))
      block.sumOver(
          spanOfGroup(emitter, outer.getEnds(), batch.front(), depth));
    body(batch, /*exists=*/{}, rowSpan);
  }
};
} // namespace

void scheduleMatmul(KernelEmitter &emitter, Operation *product) {
  MatmulSchedule(emitter, product).emit();
}

} // namespace raddle::codegen
