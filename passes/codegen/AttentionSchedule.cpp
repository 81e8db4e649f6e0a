// The loops of a kernel around attention.
//
// A task owns a block of the queries that share a key-value head, and meets the
// keys a block at a time. For each query it keeps the greatest score so far,
// and the weights and weighted values summed relative to that score.

#include "passes/codegen/BlockProduct.h"
#include "passes/codegen/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::Predicate;

/// Enough queries to repay the packing of each block of keys and values.
constexpr int64_t kBlockTiles = 64;
/// Few enough that a causal mask hides whole blocks of a short sequence.
constexpr int64_t kBlockKeys = 64;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

namespace {
class AttentionSchedule {
public:
  AttentionSchedule(KernelEmitter &emitter, graph::AttentionOp op)
      : emitter(emitter), b(emitter.b), indices(emitter.indices), op(op),
        laneCount(emitter.target.lanes),
        type(registerType(op.getType().getElementType())),
        vectorType(VectorType::get(laneCount, type)), zero(indices.constant(0)),
        keyCount(graph::shapeOf(op.getKey())[1]),
        groups(graph::shapeOf(op.getKey())[2]),
        keySize(graph::shapeOf(op.getKey())[3]),
        valueSize(op.getType().getDim(3)),
        rowShape{op.getType().getDim(1),
                 floorDiv(op.getType().getDim(2), groups)},
        rows(rowShape[0] * rowShape[1]),
        keyWidth(productWidth(emitter.target, minOf(keyCount, kBlockKeys))),
        valueWidth(productWidth(emitter.target, valueSize)),
        valueColumns(roundUp(valueSize, valueWidth)) {}

  void emit() {
    int64_t tileRows = emitter.target.tileRows;
    Partition rowBlocks =
        Partition::even(rows, kBlockTiles * tileRows, tileRows);
    Partition keyBlocks(keyCount, llvm::alignTo(kBlockKeys, keyWidth));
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
    if (graph::splatValue(op.getBias()) != 0.0)
      biases = MemoryBlock::allocate(emitter, type, blockRows, blockKeys);
  }

  /// An index of the query or the result, for a row of the task.
  Index indexInRow(Size row, Size feature) {
    Index place =
        delinearize(indices.assumeBelow(rowSpan.first + row, rows), rowShape);
    return {batch, place[0], group * rowShape[1] + place[1], feature};
  }

  void start() {
    pack(emitter,
         {op.getQuery(), rowSpan.count, keySize,
          [&](Size row, Size feature) { return indexInRow(row, feature); }},
         queries, keySize);
    // A finite peak leaves masked scores at minus infinity when subtracted.
    double lowest = type.isF64() ? std::numeric_limits<double>::lowest()
                                 : std::numeric_limits<float>::lowest();
    peaks.fill(emitter, lowest, rowSpan.count, indices.constant(laneCount));
    totals.fill(emitter, 0, rowSpan.count, indices.constant(laneCount));
    outputs.fill(emitter, 0, rowSpan.count, valueColumns);
  }

  void attend(Span keySpan) {
    Span live = biases ? computeBiases(keySpan) : Span{zero, rowSpan.count};
    when(emitter, emitter.isBelow(zero, live.count), [&] {
      auto indexOf = [&](Size key, Size feature) {
        return Index{batch, keySpan.first + key, group, feature};
      };
      pack(emitter,
           {op.getKey(), keySize, keySpan.count,
            [&](Size feature, Size key) { return indexOf(key, feature); }},
           keys, roundUp(keySpan.count, keyWidth));
      multiply(queries, keys, scores, live, keySize, keySpan.count, keyWidth,
               /*accumulates=*/false);

      // In two loops, a row's exponentials need not wait for its maximum.
      indices.forEach(live.count,
                      [&](Size i) { findPeak(live.first + i, keySpan.count); });
      indices.forEach(live.count,
                      [&](Size i) { weigh(live.first + i, keySpan.count); });

      pack(emitter, {op.getValue(), keySpan.count, valueSize, indexOf}, values,
           valueColumns);
      multiply(scores, values, outputs, live, keySpan.count, valueSize,
               valueWidth, /*accumulates=*/true);
    });
  }

  /// Fills `biases`, and returns the span outside which all rows are masked.
  Span computeBiases(Span keySpan) {
    Value none = number(b, VectorType::get(laneCount, b.getI1Type()), 0);
    Value masked = number(b, vectorType, -kInfinity);
    Value count = indices.materialize(rowSpan.count);
    Value start = indices.materialize(0);
    SmallVector<Value> bounds = indices.fold(
        rowSpan.count, {count, start}, [&](Size row, ValueRange bounds) {
          Index query = indexInRow(row, zero);
          Value visible = indices.foldVectors(
              zero, keySpan.count, keySpan.count, none,
              [&](const Lanes &lanes, ValueRange seen) -> SmallVector<Value> {
                Value bias = emitter.elements(
                    op.getBias(),
                    {batch, query[2], query[1], keySpan.first + lanes.position},
                    lanes);
                if (lanes.mask)
                  bias = emitSelect(b, lanes.mask, bias, masked);
                emitter.store(bias, biases->address(row, lanes.position), type,
                              {lanes.position, /*mask=*/{}});
                Value counts =
                    emitCompare(b, Predicate::Ne, bias, masked, type);
                return {arith::OrIOp::create(b, seen[0], counts)};
              })[0];
          Value isLive = anyLane(b, visible);
          Value first =
              arith::MinSIOp::create(b, bounds[0], indices.materialize(row));
          Value end = indices.materialize(row + 1);
          return SmallVector<Value>{emitSelect(b, isLive, first, bounds[0]),
                                    emitSelect(b, isLive, end, bounds[1])};
        });
    Value first = arith::MinSIOp::create(b, bounds[0], bounds[1]);
    Value length = arith::SubIOp::create(b, bounds[1], first);
    return {indices.bind(first, rowSpan.count),
            indices.bind(length, rowSpan.count + 1)};
  }

  void multiply(const MemoryBlock &lhs, const MemoryBlock &rhs,
                const MemoryBlock &sums, Span live, Size depth, Size columns,
                int64_t width, bool accumulates) {
    auto lhsRow = [&](Size row) {
      return lhs.pointer(emitter, live.first + row, zero);
    };
    indices.forEach(ceilDiv(columns, width), [&](Size panel) {
      emitBlockProduct(emitter,
                       {.rows = live.count,
                        .depth = depth,
                        .width = width,
                        .lhsRow = lhsRow,
                        .rhs = {rhs.from(emitter, zero, panel * width)},
                        .sums = sums.from(emitter, live.first, panel * width),
                        .accumulates = accumulates});
    });
  }

  /// Turns a row's dot products into scores, and notes the greatest so far. A
  /// NaN is passed over here, and reaches the result through its weight.
  void findPeak(Size row, Size count) {
    Value scale = number(b, vectorType, op.getScale().convertToDouble());
    Value masked = number(b, vectorType, -kInfinity);
    Value peak = indices.foldVectors(
        zero, count, count, peaks.load(emitter, row, zero),
        [&](const Lanes &lanes, ValueRange peak) -> SmallVector<Value> {
          Lanes all{lanes.position, /*mask=*/{}};
          Address address = scores.address(row, lanes.position);
          Value score =
              apply(BinaryKind::Mul, emitter.load(address, type, all), scale);
          if (biases)
            score = apply(
                BinaryKind::Add, score,
                emitter.load(biases->address(row, lanes.position), type, all));
          if (lanes.mask)
            score = emitSelect(b, lanes.mask, score, masked);
          emitter.store(score, address, type, all);
          Value isGreater = emitCompare(b, Predicate::Gt, score, peak[0], type);
          return {emitSelect(b, isGreater, score, peak[0])};
        })[0];
    newPeaks.store(emitter,
                   acrossLanes(vector::CombiningKind::MAXNUMF, peak,
                               arith::FastMathFlags::nnan),
                   row, zero);
  }

  /// Turns a row's scores into weights, and moves its sums to the new peak.
  void weigh(Size row, Size count) {
    Value peak = newPeaks.load(emitter, row, zero);
    auto weightOf = [&](Value score) {
      return emitUnary(b, graph::UnaryKind::Exp,
                       apply(BinaryKind::Sub, score, peak), type);
    };
    Value decay = weightOf(peaks.load(emitter, row, zero));
    peaks.store(emitter, peak, row, zero);
    auto decayed = [&](const MemoryBlock &block, Size column) {
      return apply(BinaryKind::Mul, block.load(emitter, row, column), decay);
    };

    Value total =
        indices.fold(ceilDiv(count, laneCount), decayed(totals, zero),
                     [&](Size i, ValueRange total) -> SmallVector<Value> {
                       Value weight =
                           weightOf(scores.load(emitter, row, i * laneCount));
                       scores.store(emitter, weight, row, i * laneCount);
                       return {apply(BinaryKind::Add, total[0], weight)};
                     })[0];
    totals.store(emitter, total, row, zero);
    indices.forEach(ceilDiv(valueSize, laneCount), [&](Size i) {
      outputs.store(emitter, decayed(outputs, i * laneCount), row,
                    i * laneCount);
    });
  }

  /// Normalises a row, and runs the rest of the kernel on it.
  void finish(Size row) {
    Value total =
        acrossLanes(vector::CombiningKind::ADD, totals.load(emitter, row, zero),
                    arith::FastMathFlags::reassoc);
    Value zeros = number(b, vectorType, 0);
    Value share = apply(BinaryKind::Div, number(b, vectorType, 1), total);
    // A sum over no keys at all is zero too.
    Value isZero = op.getZeroesMaskedRows()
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

  Value apply(BinaryKind kind, Value lhs, Value rhs) {
    return emitBinary(b, kind, lhs, rhs, type);
  }

  /// The reduction of `vector`, in every lane.
  Value acrossLanes(vector::CombiningKind kind, Value vector,
                    arith::FastMathFlags flags) {
    return toVector(b, vector::ReductionOp::create(b, kind, vector, flags),
                    laneCount);
  }

  KernelEmitter &emitter;
  ImplicitLocOpBuilder &b;
  Indices &indices;
  graph::AttentionOp op;
  int64_t laneCount;
  Type type, vectorType;
  Size zero, keyCount, groups, keySize, valueSize;
  /// A row is a position and a head in the group.
  Shape rowShape;
  Size rows;
  int64_t keyWidth, valueWidth;
  Size valueColumns;

  /// `keys` is transposed, and `scores` ends up as the weights.
  MemoryBlock queries, keys, values, scores, outputs;
  /// A vector for each row. The lanes of `totals` are parts of its sum.
  MemoryBlock peaks, newPeaks, totals;
  /// Empty if the bias is zero.
  std::optional<MemoryBlock> biases;

  /// The task being built.
  Size batch, group;
  Span rowSpan;
};
} // namespace

void scheduleAttention(KernelEmitter &emitter, graph::AttentionOp op) {
  AttentionSchedule(emitter, op).emit();
}

} // namespace raddle::codegen
