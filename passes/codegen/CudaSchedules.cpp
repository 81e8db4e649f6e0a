// Matrix products and attention on CUDA, for what the libraries refuse. Both
// use plain multiply-adds, not tensor cores.

#include "passes/codegen/Schedules.h"
#include "passes/codegen/SharedTiles.h"

#include <limits>

namespace raddle::codegen {

using graph::BinaryKind;
using graph::Predicate;
using graph::shapeOf;
using Fragment = SharedTiles::Fragment;

constexpr int64_t kSide = SharedTiles::kSide;
constexpr int64_t kFragmentSide = SharedTiles::kFragmentSide;
constexpr int64_t kFragmentSize = SharedTiles::kFragmentSize;

static Index joined(ArrayRef<Size> leading, ArrayRef<Size> trailing) {
  Index index(leading);
  llvm::append_range(index, trailing);
  return index;
}

void scheduleCudaMatmul(KernelEmitter &emitter, graph::MatmulOp op) {
  SharedTiles tiles(emitter, graph::elementTypeOf(op));
  Size zero = emitter.indices.constant(0);
  // Against a plain matrix, the batch is only more rows.
  ArrayRef<Size> batchShape = shapeOf(op.getRhs()).drop_back(2);
  ArrayRef<Size> rowShape =
      shapeOf(op).drop_front(batchShape.size()).drop_back();
  Size rows = graph::product(op.getContext(), rowShape);
  Size columns = op.getType().getDim(-1), depth = shapeOf(op.getLhs()).back();

  Shape grid =
      joined(batchShape, {ceilDiv(rows, kSide), ceilDiv(columns, kSide)});
  emitter.forEachTask(grid, [&](Index batch) {
    Size firstColumn = batch.pop_back_val() * kSide,
         firstRow = batch.pop_back_val() * kSide;
    auto rowIndex = [&](Size row) {
      return joined(batch, delinearize(row, rowShape));
    };
    SharedTiles::Operand lhs =
        tiles.part(op.getLhs(), firstRow, rows, zero, depth,
                   [&](Size row, Size k) { return joined(rowIndex(row), k); });
    SharedTiles::Operand rhs = tiles.part(
        op.getRhs(), zero, depth, firstColumn, columns,
        [&](Size k, Size column) { return joined(batch, {k, column}); });
    Value nothing =
        number(emitter.b, registerType(graph::elementTypeOf(op)), 0);
    tiles.storeResults(
        op, tiles.multiply(lhs, rhs, Fragment(kFragmentSize, nothing)),
        firstRow, rows, firstColumn, rowIndex);
  });
}

namespace {
/// One task of attention: a tile of queries of one head against all the keys,
/// with a softmax that is rescaled as each tile of keys raises a row's maximum.
class AttentionTask {
public:
  /// A task gives `featureTiles` tiles of the result's features.
  AttentionTask(KernelEmitter &emitter, SharedTiles &tiles,
                graph::AttentionOp op, int64_t featureTiles, const Index &task)
      : emitter(emitter), b(emitter.b), tiles(tiles), op(op),
        featureTiles(featureTiles), batch(task[0]), head(task[1]),
        firstQuery(task[2] * kSide),
        firstFeature(task[3] * featureTiles * kSide),
        keyHead(
            floorDiv(head, *exactDiv(shapeOf(op)[2], shapeOf(op.getKey())[2]))),
        queries(shapeOf(op)[1]), keys(shapeOf(op.getKey())[1]), zero(real(0)),
        minusInfinity(real(-std::numeric_limits<double>::infinity())) {}

  void run() {
    // For each row its maximum, for each its sum, and then the weighted values.
    SmallVector<Value> state(kFragmentSide, minusInfinity);
    state.append(kFragmentSide + featureTiles * kFragmentSize, zero);
    state = emitter.indices.fold(
        ceilDiv(keys, kSide), state, [&](Size step, ValueRange before) {
          Size firstKey = step * kSide;
          Fragment bias = tiles.fragmentOf(
              tiles.part(op.getBias(), firstQuery, queries, firstKey, keys,
                         [&](Size query, Size key) {
                           return Index{batch, head, query, key};
                         }),
              minusInfinity);
          if (graph::splatValue(op.getBias()))
            return absorb(firstKey, bias, before);
          return branch(b, anyIsVisible(bias), before,
                        [&] { return absorb(firstKey, bias, before); });
        });
    finish(state);
  }

private:
  Value real(double value) { return number(b, b.getF32Type(), value); }
  Value apply(BinaryKind kind, Value lhs, Value rhs) {
    return emitBinary(b, kind, lhs, rhs, b.getF32Type());
  }
  Value equals(Value lhs, Value rhs) {
    return emitCompare(b, Predicate::Eq, lhs, rhs, b.getF32Type());
  }
  Value expBelow(Value value, Value top) {
    return emitUnary(b, graph::UnaryKind::Exp,
                     apply(BinaryKind::Sub, value, top), b.getF32Type());
  }

  Value anyIsVisible(const Fragment &bias) {
    Value top = bias.front();
    for (Value value : llvm::drop_begin(bias))
      top = apply(BinaryKind::Max, top, value);
    top =
        emitter.reduceTeam(tiles.team(), BinaryKind::Max, top, b.getF32Type());
    return emitCompare(b, Predicate::Ne, top, minusInfinity, b.getF32Type());
  }

  Fragment scoresOf(Size firstKey, const Fragment &bias) {
    Size origin = emitter.indices.constant(0),
         depth = shapeOf(op.getQuery())[3];
    SharedTiles::Operand query =
        tiles.part(op.getQuery(), firstQuery, queries, origin, depth,
                   [&](Size position, Size feature) {
                     return Index{batch, position, head, feature};
                   });
    SharedTiles::Operand key =
        tiles.part(op.getKey(), origin, depth, firstKey, keys,
                   [&](Size feature, Size position) {
                     return Index{batch, position, keyHead, feature};
                   });
    Fragment scores = tiles.multiply(query, key, Fragment(kFragmentSize, zero));
    Value scale = real(op.getScale().convertToDouble());
    for (auto [score, offset] : llvm::zip_equal(scores, bias))
      score =
          apply(BinaryKind::Add, apply(BinaryKind::Mul, score, scale), offset);
    return scores;
  }

  SmallVector<Value> absorb(Size firstKey, const Fragment &bias,
                            ValueRange before) {
    SmallVector<Value> state(before);
    Fragment weights = scoresOf(firstKey, bias);
    for (int64_t i = 0; i < kFragmentSide; ++i) {
      auto row =
          MutableArrayRef(weights).slice(i * kFragmentSide, kFragmentSide);
      Value &top = state[i], &total = state[kFragmentSide + i];
      top = apply(BinaryKind::Max, top, tiles.reduceRow(BinaryKind::Max, row));
      // A row that has seen no key yet must not subtract infinities.
      Value reference = emitSelect(b, equals(top, minusInfinity), zero, top);
      for (Value &weight : row)
        weight = expBelow(weight, reference);
      Value fade = expBelow(before[i], reference);
      total = apply(BinaryKind::Mul, total, fade);
      total =
          apply(BinaryKind::Add, total, tiles.reduceRow(BinaryKind::Add, row));
      for (int64_t tile = 0; tile < featureTiles; ++tile)
        for (Value &sum :
             sumsOf(state, tile).slice(i * kFragmentSide, kFragmentSide))
          sum = apply(BinaryKind::Mul, sum, fade);
    }

    SharedTiles::Operand shared =
        tiles.share(weights, minOf(keys - firstKey, kSide));
    for (int64_t tile = 0; tile < featureTiles; ++tile) {
      SharedTiles::Operand value =
          tiles.part(op.getValue(), firstKey, keys, firstFeature + tile * kSide,
                     shapeOf(op)[3], [&](Size position, Size feature) {
                       return Index{batch, position, keyHead, feature};
                     });
      llvm::copy(tiles.multiply(shared, value, sumsOf(state, tile)),
                 sumsOf(state, tile).begin());
    }
    return state;
  }

  void finish(MutableArrayRef<Value> state) {
    // With no keys at all, the result is an empty sum.
    Value givesZeros = op.getZeroesMaskedRows()
                           ? number(b, b.getI1Type(), 1)
                           : emitter.isBelow(keys, emitter.indices.constant(1));
    for (int64_t tile = 0; tile < featureTiles; ++tile) {
      MutableArrayRef<Value> sums = sumsOf(state, tile);
      for (int64_t at = 0; at < kFragmentSize; ++at) {
        Value total = state[kFragmentSide + at / kFragmentSide];
        Value isZero = emitBinary(b, BinaryKind::And, givesZeros,
                                  equals(total, zero), b.getI1Type());
        sums[at] = emitSelect(b, isZero, zero,
                              apply(BinaryKind::Div, sums[at], total));
      }
      tiles.storeResults(
          op, sums, firstQuery, queries, firstFeature + tile * kSide,
          [&](Size position) { return Index{batch, position, head}; });
    }
  }

  static MutableArrayRef<Value> sumsOf(MutableArrayRef<Value> state,
                                       int64_t tile) {
    return state.slice(2 * kFragmentSide + tile * kFragmentSize, kFragmentSize);
  }

  KernelEmitter &emitter;
  ImplicitLocOpBuilder &b;
  SharedTiles &tiles;
  graph::AttentionOp op;
  int64_t featureTiles;
  Size batch, head, firstQuery, firstFeature, keyHead, queries, keys;
  Value zero, minusInfinity;
};
} // namespace

void scheduleCudaAttention(KernelEmitter &emitter, graph::AttentionOp op) {
  SharedTiles tiles(emitter, graph::elementTypeOf(op));
  ArrayRef<Size> shape = shapeOf(op);
  int64_t featureTiles =
      provablyAtMost(shape[3], emitter.indices.constant(kSide)) ? 1 : 2;
  emitter.forEachTask(
      {shape[0], shape[2], ceilDiv(shape[1], kSide),
       ceilDiv(shape[3], featureTiles * kSide)},
      [&](const Index &task) {
        AttentionTask(emitter, tiles, op, featureTiles, task).run();
      });
}

} // namespace raddle::codegen
