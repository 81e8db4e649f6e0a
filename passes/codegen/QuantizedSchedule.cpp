// The loops of a CPU kernel around a product with quantised weights.
//
// A task owns a panel of columns for a block of rows. A tile of rows reads the
// panel from end to end, so one tile streams the weights, and further tiles
// find them in the cache. Each element adds up its groups in order.

#include "passes/codegen/Blocks.h"
#include "passes/codegen/Groups.h"
#include "passes/codegen/QuantizedProduct.h"
#include "passes/codegen/Schedules.h"
#include "passes/codegen/Strips.h"

namespace raddle::codegen {

constexpr int64_t kTileRows = 8;
/// A block's rounded rows stay in the second-level cache, beside a panel.
constexpr int64_t kBlockRows = 128, kDeepBlockRows = 64;
constexpr int64_t kDeepGroups = 64;

namespace {
class QuantizedSchedule : QuantizedProduct {
public:
  QuantizedSchedule(KernelEmitter &emitter, plan::QuantizedMatmulOp op)
      : QuantizedProduct(emitter, op), emitter(emitter),
        indices(emitter.indices), zero(indices.constant(0)),
        panelBytes(groups * block.sizeBytes()) {}

  void emit() {
    bool isDeep = !provablyAtMost(groups, indices.constant(kDeepGroups));
    Partition rowBlocks =
        Partition::even(rows, isDeep ? kDeepBlockRows : kBlockRows, kTileRows);
    // A fixed size keeps the addresses of a tile's totals simple.
    totals = {emitter.allocateScratch(
                  indices.constant(kTileRows * kColumns * sizeof(float))),
              emitter.b.getF32Type(), indices.constant(kColumns)};
    StripGrid grid{rowBlocks.count, panels,
                   panelBytes * ceilDiv(rowBlocks.step, kTileRows)};
    Span tasks = emitter.declareTasks(grid.countTasks());
    forEachStripRun(emitter, grid, tasks, [&](Size pass, Span run) {
      Span span = rowBlocks[pass];
      span = {indices.named(span.first, rows),
              indices.named(span.count, rowBlocks.step + 1)};
      if (!op.getEnds())
        return emitRun(zero, /*hasMatrix=*/{}, span, run);
      forEachGroupIn(emitter, op.getEnds(), span, rowBlocks.step, rows,
                     [&](Size matrix, Value isInGroup, Span piece) {
                       emitRun(matrix, isInGroup, piece, run);
                     });
    });
  }

private:
  /// Which lines of weights the tiles of a panel bring into the cache.
  struct Fetching {
    Size aheadBytes, linesPerGroup;
  };

  /// One tile fetches just ahead of itself. Several share out the next panel,
  /// so that memory works all the while that they do.
  Fetching planFetching(Size rowCount) {
    int64_t lines = block.sizeBytes() / kCacheLineBytes;
    Size tiles = ceilDiv(rowCount, kTileRows);
    Size isAlone = oneIfAtMost(tiles, indices.constant(1));
    return {
        indices.named(panelBytes - isAlone * (panelBytes - kStreamAheadBytes),
                      panelBytes + kStreamAheadBytes + 1),
        indices.named(ceilDiv(indices.constant(lines), maxOf(tiles, 1)),
                      indices.constant(lines + 1))};
  }

  /// The rows get zeros if `hasMatrix` is given, and false.
  void emitRun(Size matrix, Value hasMatrix, Span rowSpan, Span run) {
    Fetching fetching = planFetching(rowSpan.count);
    Partition tiles(rowSpan.count, kTileRows);
    indices.forEach(run.count, [&](Size i) {
      Size panel = indices.named(run.first + i, panels);
      indices.forEach(tiles.count, [&](Size tile) {
        Span span = tiles[tile];
        span = {indices.named(rowSpan.first + span.first, rows),
                indices.named(span.count, indices.constant(kTileRows + 1))};
        totals.fill(emitter, 0, span.count, indices.constant(kColumns));
        auto multiply = [&] {
          multiplyTile(matrix, panel, span, fetching, tile);
        };
        if (hasMatrix)
          when(emitter, hasMatrix, multiply);
        else
          multiply();
        finishTile(panel, span);
      });
    });
  }

  /// Covers the rows with powers of two, a group at a time, so that the tile
  /// reads its weights from memory at an even pace.
  void multiplyTile(Size matrix, Size panel, Span rowSpan,
                    const Fetching &fetching, Size tile) {
    Value panelStart = blockAt(matrix, panel, zero);
    indices.forEach(groups, [&](Size group) {
      Size fetched = (tile * groups + group) * fetching.linesPerGroup;
      indices.forEach(fetching.linesPerGroup, [&](Size line) {
        prefetch(emitter, panelStart,
                 fetching.aheadBytes + (fetched + line) * kCacheLineBytes);
      });
      for (int64_t height = kTileRows; height > 0; height /= 2) {
        Size rest = mod(rowSpan.count, 2 * height);
        Size isNeeded = floorDiv(rest, height);
        if (isNeeded.is(0))
          continue;
        when(emitter, emitter.isBelow(zero, isNeeded), [&] {
          Size first = rowSpan.count - rest;
          addBlock(blockAt(matrix, panel, group), rowSpan.first + first, group,
                   height, totals.from(emitter, first, zero));
        });
      }
    });
  }

  /// Adds one group of `height` rows, times a block, to `sums`.
  void addBlock(Value blockStart, Size firstRow, Size group, int64_t height,
                const MemoryBlock &sums) {
    SmallVector<Value> rounded;
    for (int64_t row = 0; row < height; ++row)
      rounded.push_back(roundedAt(firstRow + row, group));
    int64_t lanes = dots.lanes();
    int64_t width = std::min(kColumns, dots.mostSums() / height * lanes);
    indices.forEach(indices.constant(kColumns / width), [&](Size part) {
      SmallVector<Size> firstColumns;
      for (int64_t column = 0; column < width; column += lanes)
        firstColumns.push_back(part * width + column);
      SmallVector<Value> dotSums = sumGroup(blockStart, rounded, firstColumns);
      SmallVector<Value> scales;
      for (Size column : firstColumns)
        scales.push_back(loadScales(blockStart, column));
      for (auto [place, sum] : llvm::enumerate(dotSums)) {
        size_t row = place / scales.size(), vector = place % scales.size();
        Value pointer = sums.pointer(emitter, indices.constant(int64_t(row)),
                                     firstColumns[vector]);
        Value total = loadVector(emitter.b, pointer, sums.elementType, lanes);
        storeVector(emitter.b,
                    addGroup(total, sum, rounded[row], scales[vector]), pointer,
                    sums.elementType);
      }
    });
  }

  /// The integer sums, row by row.
  SmallVector<Value> sumGroup(Value blockStart, ArrayRef<Value> rounded,
                              ArrayRef<Size> firstColumns) {
    SmallVector<Value> empty;
    for (Value row : rounded)
      empty.append(firstColumns.size(), dots.begin(loadStart(row)));
    auto addLine = [&](Size line, ValueRange carried) {
      SmallVector<Value> sums(carried), words;
      for (Size column : firstColumns)
        words.push_back(loadWords(blockStart, line, column));
      for (int64_t half = 0; half < 8 / block.bits; ++half) {
        SmallVector<IntegerDots::Weights> weights;
        for (Value vector : words)
          weights.push_back(dots.unpack(vector, half));
        Value *sum = sums.begin();
        for (Value row : rounded) {
          Value word = loadRowWord(row, line, half);
          for (const IntegerDots::Weights &vector : weights) {
            *sum = dots.add(*sum, vector, word);
            ++sum;
          }
        }
      }
      return sums;
    };
    return indices.fold(indices.constant(block.lines()), empty, addLine);
  }

  void finishTile(Size panel, Span rowSpan) {
    Span span = Partition(columns, kColumns)[panel];
    indices.forEach(rowSpan.count, [&](Size row) {
      indices.forEachVector(
          span.first, span.first + span.count, columns,
          [&](const Lanes &lanes) {
            Address address = totals.address(row, lanes.position - span.first);
            finish(emitter.load(address, totals.elementType, lanes),
                   rowSpan.first + row, lanes.position, lanes);
          });
    });
  }

  KernelEmitter &emitter;
  Indices &indices;
  Size zero, panelBytes;
  /// Of the tile at hand.
  MemoryBlock totals;
};
} // namespace

void scheduleQuantizedMatmul(KernelEmitter &emitter,
                             plan::QuantizedMatmulOp op) {
  QuantizedSchedule(emitter, op).emit();
}

} // namespace raddle::codegen
