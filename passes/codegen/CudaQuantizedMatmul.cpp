// Products with quantised weights on CUDA, by `dp4a`.
//
// A task owns a panel of columns for a few rows. A warp's threads are the
// panel's columns, so each of its loads is one whole line of a block. The warps
// take the groups in turn, and their totals meet in shared memory.

#include "passes/codegen/Blocks.h"
#include "passes/codegen/Groups.h"
#include "passes/codegen/QuantizedProduct.h"
#include "passes/codegen/Schedules.h"

namespace raddle::codegen {

constexpr int64_t kTileRows = 8;
/// A narrow matrix has few tasks, so each needs many loads in flight.
constexpr int64_t kWarps = 16;
static_assert(QuantizedProduct::kColumns == kWarpSize && kTileRows <= kWarps);

namespace {
class CudaQuantizedMatmul : QuantizedProduct {
public:
  CudaQuantizedMatmul(KernelEmitter &emitter, plan::QuantizedMatmulOp op)
      : QuantizedProduct(emitter, op), emitter(emitter), b(emitter.b),
        indices(emitter.indices), f32(b.getF32Type()) {}

  void emit() {
    Size thread = emitter.useThreads(kWarps * kWarpSize);
    warp = indices.named(floorDiv(thread, kWarpSize), indices.constant(kWarps));
    column = indices.named(mod(thread, kWarpSize), indices.constant(kWarpSize));
    shared = emitter.allocateScratch(
        indices.constant(kWarps * kTileRows * kColumns * sizeof(float)));
    SmallVector<Value> zeros(kTileRows, number(b, f32, 0));
    Partition tiles(rows, kTileRows);
    // The tasks of one panel run together, and share it in the cache.
    emitter.forEachTask({panels, tiles.count}, [&](const Index &task) {
      Size panel = task[0];
      Span span = tiles[task[1]];
      if (!op.getEnds())
        return finishTile(multiply(indices.constant(0), panel, span, zeros),
                          panel, span);
      forEachGroupIn(emitter, op.getEnds(), span, indices.constant(kTileRows),
                     rows, [&](Size matrix, Value isInGroup, Span piece) {
                       auto product = [&] {
                         return multiply(matrix, panel, piece, zeros);
                       };
                       finishTile(branch(b, isInGroup, zeros, product), panel,
                                  piece);
                       emitter.barrier();
                     });
    });
  }

private:
  /// This thread's total for each row, over its warp's groups.
  SmallVector<Value> multiply(Size matrix, Size panel, Span rowSpan,
                              ValueRange zeros) {
    auto addBlock = [&](Size turn, ValueRange carried) {
      Size group = turn * kWarps + warp;
      Value blockStart = blockAt(matrix, panel, group);
      Value scale = loadScales(blockStart, column);
      SmallVector<Value> words, totals;
      for (int64_t line = 0; line < block.lines(); ++line)
        words.push_back(loadWords(blockStart, indices.constant(line), column));
      for (int64_t row = 0; row < kTileRows; ++row)
        totals.append(
            branch(b, emitter.isBelow(indices.constant(row), rowSpan.count),
                   carried[row], [&]() -> SmallVector<Value> {
                     Value rounded = roundedAt(rowSpan.first + row, group);
                     return {addGroup(carried[row], sumGroup(words, rounded),
                                      rounded, scale)};
                   }));
      return totals;
    };
    return indices.fold(ceilDiv(groups - warp, kWarps), zeros, addBlock);
  }

  Value sumGroup(ArrayRef<Value> words, Value rounded) {
    Value sum = dots.begin(loadStart(rounded));
    for (int64_t half = 0; half < 8 / block.bits; ++half)
      for (int64_t line = 0; line < block.lines(); ++line) {
        IntegerDots::Weights weights = dots.unpack(words[line], half);
        sum = dots.add(sum, weights,
                       loadRowWord(rounded, indices.constant(line), half));
      }
    return sum;
  }

  /// Each warp gathers one row's totals, in the order of the warps.
  void finishTile(ValueRange totals, Size panel, Span rowSpan) {
    auto slot = [&](Size from, Size row) {
      return Address{shared, (from * kTileRows + row) * kColumns + column};
    };
    for (int64_t row = 0; row < kTileRows; ++row)
      emitter.store(totals[row], slot(warp, indices.constant(row)), f32, {});
    emitter.barrier();
    Size own = panel * kColumns + column;
    Value hasRow = emitter.isBelow(warp, rowSpan.count);
    Value hasColumn = emitter.isBelow(own, columns);
    when(
        emitter,
        emitBinary(b, graph::BinaryKind::And, hasRow, hasColumn, b.getI1Type()),
        [&] {
          Value total = number(b, f32, 0);
          for (int64_t from = 0; from < kWarps; ++from)
            total = emitBinary(
                b, graph::BinaryKind::Add, total,
                emitter.load(slot(indices.constant(from), warp), f32, {}), f32);
          finish(total, rowSpan.first + warp,
                 indices.assumeBelow(own, columns));
        });
  }

  KernelEmitter &emitter;
  ImplicitLocOpBuilder &b;
  Indices &indices;
  Type f32;
  Size warp, column;
  Value shared;
};
} // namespace

void scheduleCudaQuantizedMatmul(KernelEmitter &emitter,
                                 plan::QuantizedMatmulOp op) {
  CudaQuantizedMatmul(emitter, op).emit();
}

} // namespace raddle::codegen
