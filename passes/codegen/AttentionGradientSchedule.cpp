// The loops of attention's gradient.
//
// A task owns a key-value head and all the queries that share it, so no two
// tasks add to one sum. It takes a block of the queries at a time, and computes
// their weights again, in one tile for each block of keys.

#include "passes/codegen/AttentionRows.h"
#include "passes/codegen/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::Predicate;

/// Few enough queries that a causal mask hides many of their tiles.
constexpr int64_t kQueryBlockTiles = 8;

namespace {
class AttentionGradientSchedule : AttentionRows {
public:
  AttentionGradientSchedule(KernelEmitter &emitter,
                            graph::AttentionGradientOp op)
      : AttentionRows(emitter, AttentionOperands::of(op), kBlockKeys), op(op),
        blockRows(kQueryBlockTiles * emitter.target.tileRows),
        featureWidth(productWidth(emitter.target, keySize)),
        keyColumns(roundUp(keySize, featureWidth)) {}

  void emit() {
    allocate();
    Partition rowBlocks(rows, blockRows);
    emitter.forEachTask({graph::shapeOf(in.key)[0], groups}, [&](Index task) {
      batch = task[0];
      group = task[1];
      indices.forEach(keyBlocks.count, [&](Size block) { packKeys(block); });
      keyGradients.fill(emitter, 0, keyCount, keyColumns);
      valueGradients.fill(emitter, 0, keyCount, valueColumns);
      indices.forEach(rowBlocks.count, [&](Size block) {
        rowSpan = rowBlocks[block];
        differentiateRows();
      });
      auto indexOf = [&](Size key, Size at) { return indexInKey(key, at); };
      storeResult(1, keyGradients, keyCount, keySize, indexOf);
      storeResult(2, valueGradients, keyCount, valueSize, indexOf);
    });
  }

private:
  void allocate() {
    auto block = [&](Size height, Size width) {
      return MemoryBlock::allocate(emitter, type, height, width);
    };
    Size height = indices.constant(blockRows), tiles = keyBlocks.count;
    keys = block(keyCount, keyColumns);
    keyTiles = block(tiles * roundUp(keySize, laneCount), keyBlocks.step);
    valueTiles = block(tiles * roundUp(valueSize, laneCount), keyBlocks.step);
    keyGradients = block(keyCount, keyColumns);
    valueGradients = block(keyCount, valueColumns);
    queries = block(height, keyColumns);
    queryGradients = block(height, keyColumns);
    gradients = block(height, valueColumns);
    weights = block(tiles * blockRows, keyBlocks.step);
    products = block(height, keyBlocks.step);
    for (MemoryBlock *vectors : {&peaks, &shares, &means})
      *vectors = block(height, indices.constant(laneCount));
    liveTiles = emitter.allocateScratch(tiles);
  }

  MemoryBlock transposedTile(const MemoryBlock &tiles, Size features,
                             Size block) {
    return tiles.from(emitter, block * roundUp(features, laneCount), zero);
  }

  void packKeys(Size block) {
    Span span = keyBlocks[block];
    packTransposed(in.key, span, transposedTile(keyTiles, keySize, block));
    packTransposed(in.value, span,
                   transposedTile(valueTiles, valueSize, block));
    // This may overrun into the rows of the next block, which comes later.
    pack(emitter,
         {in.key, span.count, keySize,
          [&](Size key, Size at) { return indexInKey(span.first + key, at); }},
         keys.from(emitter, span.first, zero), keyColumns);
  }

  void differentiateRows() {
    auto indexOf = [&](Size row, Size at) { return indexInRow(row, at); };
    pack(emitter, {in.query, rowSpan.count, keySize, indexOf}, queries,
         keyColumns);
    pack(emitter, {op.getGradient(), rowSpan.count, valueSize, indexOf},
         gradients, valueColumns);
    peaks.fill(emitter, lowest(), rowSpan.count, indices.constant(laneCount));
    shares.fill(emitter, 0, rowSpan.count, indices.constant(laneCount));
    queryGradients.fill(emitter, 0, rowSpan.count, keyColumns);

    // A NaN, as from a wholly masked row, reaches every key.
    Value hasNan = findMeans();
    indices.forEach(keyBlocks.count,
                    [&](Size block) { findScores(block, hasNan); });
    forEachLiveTile(
        [&](Size block) { forEachRow([&](Size row) { weigh(block, row); }); });
    forEachRow([&](Size row) {
      Value total = sumOfLanes(shares.load(emitter, row, zero));
      Value share = apply(BinaryKind::Div, splat(1), total);
      if (in.zeroesMaskedRows)
        share =
            emitSelect(b, emitCompare(b, Predicate::Eq, total, splat(0), type),
                       total, share);
      shares.store(emitter, share, row, zero);
    });
    forEachLiveTile([&](Size block) { differentiateTile(block); });
    storeResult(0, queryGradients, rowSpan.count, keySize, indexOf);
  }

  void forEachRow(function_ref<void(Size row)> body) {
    indices.forEach(rowSpan.count, body);
  }

  void forEachLiveTile(function_ref<void(Size block)> body) {
    indices.forEach(keyBlocks.count, [&](Size block) {
      when(emitter, emitter.load({liveTiles, block}, b.getI1Type(), {}),
           [&] { body(block); });
    });
  }

  MemoryBlock weightTile(Size block) {
    return weights.from(emitter, block * blockRows, zero);
  }

  /// Fills `means`, and returns whether any is NaN.
  Value findMeans() {
    auto addRow = [&](Size row, ValueRange hasNan) -> SmallVector<Value> {
      Value mean = sumOfLanes(indices.foldVectors(
          zero, valueSize, valueSize, splat(0),
          [&](const Lanes &lanes, ValueRange sum) -> SmallVector<Value> {
            Index index = indexInRow(row, lanes.position);
            Value output = emitter.elements(op.getOutput(), index, lanes);
            Value term =
                apply(BinaryKind::Mul, output,
                      emitter.elements(op.getGradient(), index, lanes));
            if (lanes.mask)
              term = emitSelect(b, lanes.mask, term, splat(0));
            return {apply(BinaryKind::Add, sum[0], term)};
          })[0]);
      means.store(emitter, mean, row, zero);
      Value isNan = anyLane(b, emitCompare(b, Predicate::Ne, mean, mean, type));
      return {arith::OrIOp::create(b, hasNan[0], isNan)};
    };
    return indices.fold(rowSpan.count, number(b, b.getI1Type(), 0), addRow)[0];
  }

  /// Leaves a tile's scores in its weights, unless all of them are masked.
  void findScores(Size block, Value isNeeded) {
    Span span = keyBlocks[block];
    MemoryBlock tile = weightTile(block);
    Span live = computeBiases(rowSpan.count, span, tile);
    Value isLive =
        arith::OrIOp::create(b, isNeeded, emitter.isBelow(zero, live.count));
    emitter.store(isLive, {liveTiles, block}, b.getI1Type(), {});
    when(emitter, isLive, [&] {
      multiply(queries, transposedTile(keyTiles, keySize, block), products,
               {zero, rowSpan.count}, keySize, span.count, keyWidth,
               /*accumulates=*/false);
      forEachRow([&](Size row) {
        peaks.store(
            emitter,
            scoreRow(row, span.count, tile, peaks.load(emitter, row, zero)),
            row, zero);
      });
    });
  }

  /// Adds the first `count` dot products of a row to the biases in `scores`,
  /// and returns the greatest of them and `peak` in each lane. A NaN is passed
  /// over there, and reaches the result through its weight.
  Value scoreRow(Size row, Size count, const MemoryBlock &scores, Value peak) {
    Value scale = splat(in.scale), masked = splat(-kInfinity);
    return indices.foldVectors(
        zero, count, count, peak,
        [&](const Lanes &lanes, ValueRange top) -> SmallVector<Value> {
          Lanes all{lanes.position, /*mask=*/{}};
          auto load = [&](const MemoryBlock &block) {
            return emitter.load(block.address(row, lanes.position), type, all);
          };
          Value score = apply(BinaryKind::Mul, load(products), scale);
          score = apply(BinaryKind::Add, score, load(scores));
          if (lanes.mask)
            score = emitSelect(b, lanes.mask, score, masked);
          emitter.store(score, scores.address(row, lanes.position), type, all);
          Value isGreater = emitCompare(b, Predicate::Gt, score, top[0], type);
          return {emitSelect(b, isGreater, score, top[0])};
        })[0];
  }

  /// Turns a row's scores into weights, which are yet to be normalised.
  void weigh(Size block, Size row) {
    MemoryBlock tile = weightTile(block);
    Value peak = maxOfLanes(peaks.load(emitter, row, zero));
    Value total = indices.fold(
        ceilDiv(keyBlocks[block].count, laneCount),
        shares.load(emitter, row, zero),
        [&](Size i, ValueRange total) -> SmallVector<Value> {
          Value weight = weightOf(tile.load(emitter, row, i * laneCount), peak);
          tile.store(emitter, weight, row, i * laneCount);
          return {apply(BinaryKind::Add, total[0], weight)};
        })[0];
    shares.store(emitter, total, row, zero);
  }

  void differentiateTile(Size block) {
    Span span = keyBlocks[block], allRows{zero, rowSpan.count};
    MemoryBlock tile = weightTile(block);
    multiply(gradients, transposedTile(valueTiles, valueSize, block), products,
             allRows, valueSize, span.count, keyWidth, /*accumulates=*/false);
    forEachRow([&](Size row) {
      Value share = shares.load(emitter, row, zero);
      Value mean = means.load(emitter, row, zero);
      indices.forEachVector(zero, span.count, span.count, [&](const Lanes &at) {
        Lanes all{at.position, /*mask=*/{}};
        Address ofWeight = tile.address(row, at.position);
        Address ofProduct = products.address(row, at.position);
        Value weight =
            apply(BinaryKind::Mul, emitter.load(ofWeight, type, all), share);
        Value change = kept(emitter.load(ofProduct, type, all), row, span, at);
        change = apply(BinaryKind::Mul, apply(BinaryKind::Sub, change, mean),
                       apply(BinaryKind::Mul, weight, splat(in.scale)));
        emitter.store(change, ofProduct, type, all);
        emitter.store(kept(weight, row, span, at), ofWeight, type, all);
      });
    });

    multiply(products, keys.from(emitter, span.first, zero), queryGradients,
             allRows, span.count, keySize, featureWidth, /*accumulates=*/true);
    multiply(products, queries, keyGradients.from(emitter, span.first, zero),
             {zero, span.count}, rowSpan.count, keySize, featureWidth,
             /*accumulates=*/true, /*isLhsTransposed=*/true);
    multiply(tile, gradients, valueGradients.from(emitter, span.first, zero),
             {zero, span.count}, rowSpan.count, valueSize, valueWidth,
             /*accumulates=*/true, /*isLhsTransposed=*/true);
  }

  void storeResult(unsigned result, const MemoryBlock &sums, Size height,
                   Size width, function_ref<Index(Size, Size)> indexOf) {
    indices.forEach(height, [&](Size row) {
      indices.forEachVector(zero, width, width, [&](const Lanes &lanes) {
        emitter.store(
            emitter.load(sums.address(row, lanes.position), type, lanes),
            emitter.resultAddress(result, indexOf(row, lanes.position)),
            graph::elementTypeOf(in.query), lanes);
      });
    });
  }

  graph::AttentionGradientOp op;
  int64_t blockRows, featureWidth;
  Size keyColumns;

  /// For all the keys. The tiles are transposed, and lie one below another.
  MemoryBlock keys, keyTiles, valueTiles, keyGradients, valueGradients;
  /// For the block of queries. `products` ends up as the gradient of a tile's
  /// dot products.
  MemoryBlock queries, queryGradients, gradients, weights, products;
  /// A vector for each row: its greatest scores, the sums of its weights and
  /// then their reciprocal, and the weighted mean of its weights' gradients.
  MemoryBlock peaks, shares, means;
  /// Points to a boolean for each block of keys.
  Value liveTiles;
};
} // namespace

void scheduleAttentionGradient(KernelEmitter &emitter,
                               graph::AttentionGradientOp op) {
  AttentionGradientSchedule(emitter, op).emit();
}

} // namespace raddle::codegen
