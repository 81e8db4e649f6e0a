// The loops of a kernel around attention.
//
// A task owns a block of the queries that share a key-value head, and meets the
// keys a block at a time. For each query it keeps the greatest score so far,
// and the weights and weighted values summed relative to that score.

#include "passes/codegen/AttentionRows.h"
#include "passes/codegen/Schedules.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::Predicate;

/// Enough queries to repay the packing of each block of keys and values.
constexpr int64_t kQueryTiles = 64;

namespace {
class AttentionSchedule : AttentionRows {
public:
  AttentionSchedule(KernelEmitter &emitter, graph::AttentionOp op)
      : AttentionRows(emitter, AttentionOperands::of(op)), op(op) {}

  void emit() {
    int64_t tileRows = emitter.target.tileRows;
    Partition rowBlocks =
        Partition::even(rows, kQueryTiles * tileRows, tileRows);
    allocate(rowBlocks.step, keyBlocks.step);

    Shape batchShape{op.getType().getDim(0), groups};
    BlockGrid grid{batchShape, rowBlocks, Partition(indices.constant(1), 1),
                   /*rowWork=*/(keyCount + 1) * (keySize + valueColumns)};
    forEachBlock(emitter, grid, [&](ArrayRef<Size> place, Span span, Span) {
      batch = place[0];
      group = place[1];
      rowSpan = span;
      start();
      indices.forEach(keyBlocks.count, [&](Size i) { attend(keyBlocks[i]); });
      indices.forEach(rowSpan.count, [&](Size row) { finish(row); });
    });
  }

private:
  void allocate(Size blockRows, Size blockKeys) {
    Size oneVector = indices.constant(laneCount);
    queries = MemoryBlock::allocate(emitter, type, blockRows, keySize);
    keys = MemoryBlock::allocate(emitter, type, keySize, blockKeys);
    values = MemoryBlock::allocate(emitter, type, blockKeys, valueColumns);
    scores = MemoryBlock::allocate(emitter, type, blockRows, blockKeys);
    outputs = MemoryBlock::allocate(emitter, type, blockRows, valueColumns);
    for (MemoryBlock *block : {&peaks, &newPeaks, &totals})
      *block = MemoryBlock::allocate(emitter, type, blockRows, oneVector);
    if (graph::splatValue(in.bias) != 0.0)
      biases = MemoryBlock::allocate(emitter, type, blockRows, blockKeys);
  }

  void start() {
    pack(emitter,
         {in.query, rowSpan.count, keySize,
          [&](Size row, Size feature) { return indexInRow(row, feature); }},
         queries, keySize);
    peaks.fill(emitter, lowest(), rowSpan.count, indices.constant(laneCount));
    totals.fill(emitter, 0, rowSpan.count, indices.constant(laneCount));
    outputs.fill(emitter, 0, rowSpan.count, valueColumns);
  }

  void attend(Span keySpan) {
    Span live =
        biases ? computeBiases(keySpan, *biases) : Span{zero, rowSpan.count};
    when(emitter, emitter.isBelow(zero, live.count), [&] {
      packTransposed(in.key, keySpan, keys);
      multiply(queries, keys, scores, live, keySize, keySpan.count, keyWidth,
               /*accumulates=*/false);

      // In two loops, a row's exponentials need not wait for its maximum.
      indices.forEach(live.count, [&](Size i) {
        Size row = live.first + i;
        Value peak = scoreRow(row, keySpan.count, scores, biases, scores,
                              peaks.load(emitter, row, zero));
        newPeaks.store(emitter, maxOfLanes(peak), row, zero);
      });
      indices.forEach(live.count,
                      [&](Size i) { weigh(live.first + i, keySpan); });

      pack(emitter,
           {in.value, keySpan.count, valueSize,
            [&](Size key, Size feature) {
              return indexInKey(keySpan.first + key, feature);
            }},
           values, valueColumns);
      multiply(scores, values, outputs, live, keySpan.count, valueSize,
               valueWidth, /*accumulates=*/true);
    });
  }

  /// Turns a row's scores into weights, and moves its sums to the new peak.
  void weigh(Size row, Span keySpan) {
    Value peak = newPeaks.load(emitter, row, zero);
    Value decay = weightOf(peaks.load(emitter, row, zero), peak);
    peaks.store(emitter, peak, row, zero);
    auto decayed = [&](const MemoryBlock &block, Size column) {
      return apply(BinaryKind::Mul, block.load(emitter, row, column), decay);
    };

    Value total =
        indices.fold(ceilDiv(keySpan.count, laneCount), decayed(totals, zero),
                     [&](Size i, ValueRange total) -> SmallVector<Value> {
                       Value weight = weightOf(
                           scores.load(emitter, row, i * laneCount), peak);
                       scores.store(emitter, weight, row, i * laneCount);
                       return {apply(BinaryKind::Add, total[0], weight)};
                     })[0];
    totals.store(emitter, total, row, zero);
    if (in.keep)
      dropWeights(row, keySpan);
    indices.forEach(ceilDiv(valueSize, laneCount), [&](Size i) {
      outputs.store(emitter, decayed(outputs, i * laneCount), row,
                    i * laneCount);
    });
  }

  void dropWeights(Size row, Span keySpan) {
    indices.forEachVector(
        zero, keySpan.count, keySpan.count, [&](const Lanes &lanes) {
          Lanes all{lanes.position, /*mask=*/{}};
          Address address = scores.address(row, lanes.position);
          Value weights = emitter.load(address, type, all);
          emitter.store(kept(weights, row, keySpan, lanes), address, type, all);
        });
  }

  /// Normalises a row, and runs the rest of the kernel on it.
  void finish(Size row) {
    Value total = sumOfLanes(totals.load(emitter, row, zero));
    Value zeros = splat(0);
    Value share = apply(BinaryKind::Div, splat(1), total);
    // A sum over no keys at all is zero too.
    Value isZero = in.zeroesMaskedRows
                       ? emitCompare(b, Predicate::Eq, total, zeros, type)
                       : emitter.isBelow(keyCount, indices.constant(1));
    indices.forEachVector(zero, valueSize, valueSize, [&](const Lanes &lanes) {
      Value sum =
          emitter.load(outputs.address(row, lanes.position), type, lanes);
      Value mean = apply(BinaryKind::Mul, sum, share);
      Index index = indexInRow(row, lanes.position);
      emitter.define(op, index, lanes, emitSelect(b, isZero, zeros, mean));
      emitter.storeResults(index, lanes);
    });
  }

  graph::AttentionOp op;
  /// `keys` is transposed, and `scores` ends up as the weights.
  MemoryBlock queries, keys, values, scores, outputs;
  /// A vector for each row. The lanes of `totals` are parts of its sum.
  MemoryBlock peaks, newPeaks, totals;
  /// Empty if the bias is zero.
  std::optional<MemoryBlock> biases;
};
} // namespace

void scheduleAttention(KernelEmitter &emitter, graph::AttentionOp op) {
  AttentionSchedule(emitter, op).emit();
}

} // namespace raddle::codegen
