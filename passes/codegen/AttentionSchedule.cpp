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

/// The queries whose scores stay in the first-level cache.
constexpr int64_t kScoreTiles = 8;
/// Scores are weighed so many at a time on every processor, which fixes the
/// order of their sum. That is several registers, whose latencies overlap.
constexpr int64_t kRunKeys = 32;

/// Whether the element of `tensor` at `index` may depend on any of `symbols`.
static bool mayDependOn(Value tensor, const Index &index,
                        ArrayRef<Size> symbols) {
  SmallVector<std::pair<Value, Index>> reads{{tensor, index}};
  for (size_t i = 0; i < reads.size(); ++i) {
    Index at = reads[i].second;
    Operation *op = behindViews(reads[i].first, at).getDefiningOp();
    if (isa_and_present<graph::SplatOp>(op) ||
        llvm::none_of(at, [&](Size position) {
          return llvm::any_of(symbolsOf(position), [&](Size symbol) {
            return llvm::is_contained(symbols, symbol);
          });
        }))
      continue;
    if (!op || !op->hasTrait<graph::Pointwise>())
      return true;
    for (Value operand : op->getOperands())
      if (!llvm::is_contained(reads, std::pair(operand, at)))
        reads.emplace_back(operand, at);
  }
  return false;
}

/// Whether all the queries of a key-value head have one bias, as with padding.
static bool sharesBias(graph::AttentionOp op) {
  ArrayRef<Size> shape = graph::shapeOf(op.getBias());
  Size groups = graph::shapeOf(op.getKey())[2];
  Size perGroup = floorDiv(shape[1], groups);
  Size head = indexSize("head", perGroup), query = indexSize("query", shape[2]);
  return !mayDependOn(op.getBias(),
                      {indexSize("batch", shape[0]),
                       indexSize("group", groups) * perGroup + head, query,
                       indexSize("key", shape[3])},
                      {head, query});
}

namespace {
class AttentionSchedule : AttentionRows {
public:
  AttentionSchedule(KernelEmitter &emitter, graph::AttentionOp op)
      : AttentionRows(emitter, AttentionOperands::of(op),
                      sharesBias(op) ? 2 * kBlockKeys : kBlockKeys),
        op(op), hasOneBias(sharesBias(op)),
        scoreRows(kScoreTiles * emitter.target.tileRows),
        runType(VectorType::get(kRunKeys, type)) {}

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
    Size runs = roundUp(blockKeys, kRunKeys);
    scores =
        MemoryBlock::allocate(emitter, type, indices.constant(scoreRows), runs);
    outputs = MemoryBlock::allocate(emitter, type, blockRows, valueColumns);
    for (MemoryBlock *block : {&peaks, &newPeaks, &totals})
      *block = MemoryBlock::allocate(emitter, type, blockRows, oneVector);
    if (graph::splatValue(in.bias) == 0.0)
      return;
    biases = MemoryBlock::allocate(emitter, type,
                                   hasOneBias ? zero + 1 : blockRows, runs);
    if (hasOneBias)
      biases->stride = zero;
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

  /// The span outside which all rows are masked.
  Span findLiveRows(Span keySpan) {
    if (!biases)
      return {zero, rowSpan.count};
    if (!hasOneBias)
      return computeBiases(rowSpan.count, keySpan, *biases);
    Size count = computeBiases(minOf(rowSpan.count, 1), keySpan, *biases).count;
    return {zero, indices.named(count * rowSpan.count, rowSpan.count + 1)};
  }

  void attend(Span keySpan) {
    Span live = findLiveRows(keySpan);
    when(emitter, emitter.isBelow(zero, live.count), [&] {
      packTransposed(in.key, keySpan, keys);
      pack(emitter,
           {in.value, keySpan.count, valueSize,
            [&](Size key, Size feature) {
              return indexInKey(keySpan.first + key, feature);
            }},
           values, valueColumns);
      Partition parts(live.count, scoreRows);
      indices.forEach(parts.count, [&](Size i) {
        Span part = parts[i];
        attend({indices.named(live.first + part.first, rowSpan.count),
                indices.named(part.count, indices.constant(scoreRows + 1))},
               keySpan);
      });
    });
  }

  void attend(Span part, Span keySpan) {
    Span all{zero, part.count};
    multiply(queries.from(emitter, part.first, zero), keys, scores, all,
             keySize, keySpan.count, keyWidth, /*accumulates=*/false);
    auto forEachRow = [&](auto step) {
      indices.forEach(part.count, [&](Size i) {
        (this->*step)(part.first + i, scores.from(emitter, i, zero), keySpan);
      });
    };
    // In two loops, a row's exponentials need not wait for its maximum.
    forEachRow(&AttentionSchedule::score);
    forEachRow(&AttentionSchedule::weigh);
    multiply(scores, values, outputs.from(emitter, part.first, zero), all,
             keySpan.count, valueSize, valueWidth, /*accumulates=*/true);
  }

  Value loadRun(const MemoryBlock &block, Size row, Size run) {
    return loadVector(b, block.pointer(emitter, row, run * kRunKeys), type,
                      kRunKeys);
  }

  /// Turns a row's dot products into scores, and finds its new peak. A NaN is
  /// passed over there, and reaches the result through its weight.
  void score(Size row, const MemoryBlock &line, Span keySpan) {
    Value masked = number(b, runType, -kInfinity);
    auto scoreRun = [&](Size run, Value isKey,
                        Value top) -> SmallVector<Value> {
      // What lies past the last key might be subnormal, which is slow.
      auto load = [&](const MemoryBlock &block, Size at) {
        Value loaded = loadRun(block, at, run);
        return isKey ? emitSelect(b, isKey, loaded, number(b, runType, 0))
                     : loaded;
      };
      Value score = apply(BinaryKind::Mul, load(line, zero),
                          number(b, runType, in.scale));
      if (biases)
        score = apply(BinaryKind::Add, score, load(*biases, row));
      if (isKey)
        score = emitSelect(b, isKey, score, masked);
      line.store(emitter, score, zero, run * kRunKeys);
      return {emitSelect(b, emitCompare(b, Predicate::Gt, score, top, type),
                         score, top)};
    };
    Size whole = floorDiv(keySpan.count, kRunKeys),
         rest = mod(keySpan.count, kRunKeys);
    Value peak = toVector(
        b, loadScalar(b, peaks.pointer(emitter, row, zero), type), kRunKeys);
    SmallVector<Value> top =
        indices.fold(whole, peak, [&](Size run, ValueRange carried) {
          return scoreRun(run, /*isKey=*/{}, carried[0]);
        });
    top = branch(b, emitter.isBelow(zero, rest), top, [&] {
      return scoreRun(whole, indices.firstLanes(rest, kRunKeys), top[0]);
    });
    newPeaks.store(emitter, maxOfLanes(top[0]), row, zero);
  }

  /// Turns a row's scores into weights, and moves its sums to the new peak.
  void weigh(Size row, const MemoryBlock &line, Span keySpan) {
    Value peak = loadScalar(b, newPeaks.pointer(emitter, row, zero), type);
    Value decay = weightOf(peaks.load(emitter, row, zero), peak);
    peaks.store(emitter, toVector(b, peak, laneCount), row, zero);
    auto decayed = [&](const MemoryBlock &block, Size column) {
      return apply(BinaryKind::Mul, block.load(emitter, row, column), decay);
    };

    Value sums =
        indices.fold(ceilDiv(keySpan.count, kRunKeys), number(b, runType, 0),
                     [&](Size run, ValueRange carried) -> SmallVector<Value> {
                       Value weight = weightOf(loadRun(line, zero, run), peak);
                       line.store(emitter, weight, zero, run * kRunKeys);
                       return {apply(BinaryKind::Add, carried[0], weight)};
                     })[0];
    totals.store(emitter,
                 apply(BinaryKind::Add, decayed(totals, zero),
                       reduceLanes(b, BinaryKind::Add, sums, type)),
                 row, zero);
    if (in.keep)
      dropWeights(row, line, keySpan);
    indices.forEach(ceilDiv(valueSize, laneCount), [&](Size i) {
      outputs.store(emitter, decayed(outputs, i * laneCount), row,
                    i * laneCount);
    });
  }

  void dropWeights(Size row, const MemoryBlock &line, Span keySpan) {
    indices.forEachVector(
        zero, keySpan.count, keySpan.count, [&](const Lanes &lanes) {
          Lanes all{lanes.position, /*mask=*/{}};
          Address address = line.address(zero, lanes.position);
          Value weights = emitter.load(address, type, all);
          emitter.store(kept(weights, row, keySpan, lanes), address, type, all);
        });
  }

  /// Normalises a row, and runs the rest of the kernel on it.
  void finish(Size row) {
    Value total = totals.load(emitter, row, zero);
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
  bool hasOneBias;
  int64_t scoreRows;
  Type runType;
  /// `keys` is transposed, and `scores` ends up as the weights.
  MemoryBlock queries, keys, values, scores, outputs;
  /// A vector of equal lanes for each row.
  MemoryBlock peaks, newPeaks, totals;
  /// Empty if the bias is zero. With one bias, all its rows lie in one place.
  std::optional<MemoryBlock> biases;
};
} // namespace

void scheduleAttention(KernelEmitter &emitter, graph::AttentionOp op) {
  AttentionSchedule(emitter, op).emit();
}

} // namespace raddle::codegen
