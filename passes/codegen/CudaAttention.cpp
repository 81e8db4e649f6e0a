// Attention and its gradient on CUDA, with plain multiply-adds.

#include "passes/codegen/AttentionOperands.h"
#include "passes/codegen/Schedules.h"
#include "passes/codegen/SharedTiles.h"

#include <limits>

namespace raddle::codegen {

using graph::BinaryKind;
using graph::Predicate;
using graph::shapeOf;
using Fragment = SharedTiles::Fragment;
using Operand = SharedTiles::Operand;

namespace {
/// A tile of the queries of one head, which meets the keys a tile at a time.
class QueryTile {
protected:
  static constexpr int64_t kSide = SharedTiles::kSide;
  static constexpr int64_t kRows = SharedTiles::kFragmentSide;
  static constexpr int64_t kSize = SharedTiles::kFragmentSize;

  QueryTile(KernelEmitter &emitter, SharedTiles &tiles,
            const AttentionOperands &in, Size batch, Size head, Size firstQuery)
      : emitter(emitter), b(emitter.b), indices(emitter.indices), tiles(tiles),
        in(in), type(registerType(graph::elementTypeOf(in.query))),
        batch(batch), head(head), firstQuery(firstQuery),
        keyHead(
            floorDiv(head, floorDiv(shapeOf(in.query)[2], shapeOf(in.key)[2]))),
        queries(shapeOf(in.query)[1]), keys(shapeOf(in.key)[1]),
        origin(indices.constant(0)), zero(real(0)),
        minusInfinity(real(-std::numeric_limits<double>::infinity())) {}

  Value real(double value) { return number(b, type, value); }
  Value apply(BinaryKind kind, Value lhs, Value rhs) {
    return emitBinary(b, kind, lhs, rhs, type);
  }
  Value equals(Value lhs, Value rhs) {
    return emitCompare(b, Predicate::Eq, lhs, rhs, type);
  }
  /// A row that has seen no key yet must not subtract infinities.
  Value weightOf(Value score, Value top) {
    top = emitSelect(b, equals(top, minusInfinity), zero, top);
    return emitUnary(b, graph::UnaryKind::Exp,
                     apply(BinaryKind::Sub, score, top), type);
  }
  static MutableArrayRef<Value> rowOf(MutableArrayRef<Value> fragment,
                                      int64_t i) {
    return fragment.slice(i * kRows, kRows);
  }

  /// The tile's rows of a tensor that is laid out as the query.
  Operand queryRows(Value tensor, Size firstFeature) {
    return tiles.part(tensor, firstQuery, queries, firstFeature,
                      shapeOf(tensor)[3], [this](Size position, Size feature) {
                        return Index{batch, position, head, feature};
                      });
  }
  Operand keyRows(Value tensor, Size firstKey, Size firstFeature) {
    return tiles.part(tensor, firstKey, keys, firstFeature, shapeOf(tensor)[3],
                      [this](Size position, Size feature) {
                        return Index{batch, position, keyHead, feature};
                      });
  }
  /// The dot products of each row of `left` with each row of `right`.
  Fragment dotProducts(Value left, Value right, Size firstKey) {
    return tiles.multiply(queryRows(left, origin),
                          keyRows(right, firstKey, origin).transposed(),
                          Fragment(kSize, zero));
  }
  /// A fragment of the bias or of `keep`.
  Fragment alongKeys(Value tensor, Size firstKey, Value otherwise) {
    return tiles.fragmentOf(tiles.part(tensor, firstQuery, queries, firstKey,
                                       keys,
                                       [this](Size query, Size key) {
                                         return Index{batch, head, query, key};
                                       }),
                            otherwise);
  }
  Fragment keptAt(Size firstKey) {
    return in.keep ? alongKeys(in.keep, firstKey, zero)
                   : Fragment(kSize, real(1));
  }

  using TileBody = function_ref<SmallVector<Value>(
      Size firstKey, Fragment scores, ValueRange carried)>;

  /// Runs `body` on each tile of scores that is not wholly masked. It runs on
  /// all of them if `floor` is NaN in any thread, rather than minus infinity.
  SmallVector<Value> foldScores(ValueRange initial, Value floor,
                                TileBody body) {
    return indices.fold(
        ceilDiv(keys, kSide), initial, [&](Size step, ValueRange carried) {
          Size firstKey = step * kSide;
          Fragment bias = alongKeys(in.bias, firstKey, minusInfinity);
          auto visit = [&] {
            Fragment scores = dotProducts(in.query, in.key, firstKey);
            for (auto [score, offset] : llvm::zip_equal(scores, bias))
              score =
                  apply(BinaryKind::Add,
                        apply(BinaryKind::Mul, score, real(in.scale)), offset);
            return body(firstKey, scores, carried);
          };
          if (graph::splatValue(in.bias))
            return visit();
          Value top = floor;
          for (Value value : bias)
            top = apply(BinaryKind::Max, top, value);
          top = emitter.reduceTeam(tiles.team(), BinaryKind::Max, top, type);
          return branch(b,
                        emitCompare(b, Predicate::Ne, top, minusInfinity, type),
                        carried, visit);
        });
  }

  /// For each row its maximum, and then for each the sum of its weights.
  SmallVector<Value> emptySoftmax() {
    SmallVector<Value> softmax(kRows, minusInfinity);
    softmax.append(kRows, zero);
    return softmax;
  }

  /// Turns row `i` of `scores` into weights, and adds them to `softmax`.
  /// Returns the factor by which its earlier weights shrink.
  Value weigh(MutableArrayRef<Value> softmax, Fragment &scores, int64_t i) {
    MutableArrayRef<Value> row = rowOf(scores, i);
    Value &top = softmax[i], &total = softmax[kRows + i], earlier = top;
    top = apply(BinaryKind::Max, top, tiles.reduceRow(BinaryKind::Max, row));
    for (Value &weight : row)
      weight = weightOf(weight, top);
    Value fade = weightOf(earlier, top);
    total = apply(BinaryKind::Mul, total, fade);
    total =
        apply(BinaryKind::Add, total, tiles.reduceRow(BinaryKind::Add, row));
    return fade;
  }

  /// `sum / total`, or what a wholly masked row gives.
  Value normalized(Value sum, Value total) {
    // With no keys at all, the result is an empty sum.
    Value isZero = in.zeroesMaskedRows
                       ? equals(total, zero)
                       : emitter.isBelow(keys, indices.constant(1));
    return emitSelect(b, isZero, zero, apply(BinaryKind::Div, sum, total));
  }

  KernelEmitter &emitter;
  ImplicitLocOpBuilder &b;
  Indices &indices;
  SharedTiles &tiles;
  AttentionOperands in;
  Type type;
  Size batch, head, firstQuery, keyHead, queries, keys, origin;
  Value zero, minusInfinity;
};

/// The softmax is rescaled as each tile of keys raises a row's maximum.
class AttentionTask : QueryTile {
public:
  /// A task gives `featureTiles` tiles of the result's features.
  AttentionTask(KernelEmitter &emitter, SharedTiles &tiles,
                graph::AttentionOp op, int64_t featureTiles, const Index &task)
      : QueryTile(emitter, tiles, AttentionOperands::of(op), task[0], task[1],
                  task[2] * kSide),
        op(op), featureTiles(featureTiles),
        firstFeature(task[3] * featureTiles * kSide) {}

  void run() {
    // The softmax, and then the weighted values.
    SmallVector<Value> state = emptySoftmax();
    state.append(featureTiles * kSize, zero);
    state = foldScores(state, minusInfinity,
                       [&](Size firstKey, Fragment scores, ValueRange before) {
                         return absorb(firstKey, scores, before);
                       });
    for (int64_t tile = 0; tile < featureTiles; ++tile) {
      MutableArrayRef<Value> sums = sumsOf(state, tile);
      for (int64_t at = 0; at < kSize; ++at)
        sums[at] = normalized(sums[at], state[kRows + at / kRows]);
      tiles.storeResults(
          op, sums, firstQuery, queries, firstFeature + tile * kSide,
          [&](Size position) { return Index{batch, position, head}; });
    }
  }

private:
  SmallVector<Value> absorb(Size firstKey, Fragment &weights,
                            SmallVector<Value> state) {
    for (int64_t i = 0; i < kRows; ++i) {
      Value fade = weigh(state, weights, i);
      for (int64_t tile = 0; tile < featureTiles; ++tile)
        for (Value &sum : rowOf(sumsOf(state, tile), i))
          sum = apply(BinaryKind::Mul, sum, fade);
    }
    for (auto [weight, kept] : llvm::zip_equal(weights, keptAt(firstKey)))
      weight = apply(BinaryKind::Mul, weight, kept);

    Operand shared = tiles.share(weights, indices.constant(kSide),
                                 minOf(keys - firstKey, kSide));
    for (int64_t tile = 0; tile < featureTiles; ++tile) {
      Operand value = keyRows(in.value, firstKey, firstFeature + tile * kSide);
      llvm::copy(tiles.multiply(shared, value, sumsOf(state, tile)),
                 sumsOf(state, tile).begin());
    }
    return state;
  }

  static MutableArrayRef<Value> sumsOf(MutableArrayRef<Value> state,
                                       int64_t tile) {
    return state.slice(2 * kRows + tile * kSize, kSize);
  }

  graph::AttentionOp op;
  int64_t featureTiles;
  Size firstFeature;
};

/// Adds one tile of queries' terms to all three gradients. It meets the keys
/// twice: first for the softmax, and then for the terms.
class GradientTerms : QueryTile {
public:
  GradientTerms(KernelEmitter &emitter, SharedTiles &tiles,
                graph::AttentionGradientOp op, Size batch, Size head,
                Size firstQuery)
      : QueryTile(emitter, tiles, AttentionOperands::of(op), batch, head,
                  firstQuery),
        op(op) {}

  void add() {
    softmax = foldScores(emptySoftmax(), minusInfinity,
                         [&](Size, Fragment scores, SmallVector<Value> state) {
                           for (int64_t i = 0; i < kRows; ++i)
                             weigh(state, scores, i);
                           return state;
                         });
    findMeans();
    // A NaN, as from a wholly masked row, reaches every key.
    Value floor = minusInfinity;
    for (Value mean : means)
      floor = emitSelect(b, equals(mean, mean), floor, mean);
    foldScores({}, floor, [&](Size firstKey, Fragment scores, ValueRange) {
      addTile(firstKey, scores);
      return SmallVector<Value>();
    });
  }

private:
  void findMeans() {
    means = indices.fold(
        ceilDiv(shapeOf(in.value)[3], kSide), SmallVector<Value>(kRows, zero),
        [&](Size tile, SmallVector<Value> sums) {
          Fragment outputs =
              tiles.fragmentOf(queryRows(op.getOutput(), tile * kSide), zero);
          Fragment gradients =
              tiles.fragmentOf(queryRows(op.getGradient(), tile * kSide), zero);
          for (int64_t at = 0; at < kSize; ++at)
            sums[at / kRows] =
                apply(BinaryKind::Add, sums[at / kRows],
                      apply(BinaryKind::Mul, outputs[at], gradients[at]));
          return sums;
        });
    for (Value &mean : means)
      mean = tiles.reduceRow(BinaryKind::Add, mean);
  }

  void addTile(Size firstKey, Fragment &weights) {
    Fragment changes = dotProducts(op.getGradient(), in.value, firstKey);
    Fragment kept = keptAt(firstKey);
    for (int64_t at = 0; at < kSize; ++at) {
      int64_t i = at / kRows;
      Value weight =
          normalized(weightOf(weights[at], softmax[i]), softmax[kRows + i]);
      Value change = apply(BinaryKind::Mul, changes[at], kept[at]);
      change = apply(BinaryKind::Sub, change, means[i]);
      changes[at] = apply(BinaryKind::Mul, change,
                          apply(BinaryKind::Mul, weight, real(in.scale)));
      weights[at] = apply(BinaryKind::Mul, weight, kept[at]);
    }

    Size rows = minOf(queries - firstQuery, kSide);
    Size columns = minOf(keys - firstKey, kSide);
    Operand shared = tiles.share(weights, rows, columns);
    addProduct(2, firstKey, shared.transposed(),
               [&](Size first) { return queryRows(op.getGradient(), first); });
    shared = tiles.share(changes, rows, columns);
    addProduct(1, firstKey, shared.transposed(),
               [&](Size first) { return queryRows(in.query, first); });
    addProduct(0, firstQuery, shared,
               [&](Size first) { return keyRows(in.key, firstKey, first); });
  }

  void addProduct(unsigned result, Size firstRow, const Operand &lhs,
                  function_ref<Operand(Size firstFeature)> rhsFrom) {
    Size features = shapeOf(op.getResult(result))[3];
    indices.forEach(ceilDiv(features, kSide), [&](Size tile) {
      Size first = tile * kSide;
      Fragment terms =
          tiles.multiply(lhs, rhsFrom(first), Fragment(kSize, zero));
      tiles.forEachOwnElement(
          lhs.rows, features - first, [&](int64_t at, Size row, Size column) {
            Address address = emitter.resultAddress(
                result, {batch, firstRow + row, head, first + column});
            Value sum = emitter.load(address, type, {});
            emitter.store(apply(BinaryKind::Add, sum, terms[at]), address, type,
                          {});
          });
    });
  }

  graph::AttentionGradientOp op;
  SmallVector<Value> softmax;
  /// For each row, the weighted mean of its weights' gradients.
  SmallVector<Value> means;
};
} // namespace

void scheduleCudaAttention(KernelEmitter &emitter, graph::AttentionOp op) {
  constexpr int64_t kSide = SharedTiles::kSide;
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

/// A task owns a head, and sums in the results themselves. Each of
/// their elements belongs to one thread, so no barrier guards them.
void scheduleCudaAttentionGradient(KernelEmitter &emitter,
                                   graph::AttentionGradientOp op) {
  constexpr int64_t kSide = SharedTiles::kSide;
  Indices &indices = emitter.indices;
  Type type = graph::elementTypeOf(op.getQuery());
  ArrayRef<Size> shape = shapeOf(op.getQuery());
  if (type != registerType(type) || shapeOf(op.getKey())[2] != shape[2])
    throw graph::BuildError(
        "on CUDA, attention's gradient must be in f32, and its heads "
        "ungrouped: run raddle-fuse=libraries");
  SharedTiles tiles(emitter, type);

  emitter.forEachTask({shape[0], shape[2]}, [&](const Index &task) {
    for (unsigned result = 0; result < op.getNumResults(); ++result) {
      Size rows = shapeOf(op.getResult(result))[1];
      Size columns = shapeOf(op.getResult(result))[3];
      indices.forEach(ceilDiv(rows, kSide), [&](Size i) {
        indices.forEach(ceilDiv(columns, kSide), [&](Size j) {
          tiles.forEachOwnElement(
              rows - i * kSide, columns - j * kSide,
              [&](int64_t, Size row, Size column) {
                Index index{task[0], i * kSide + row, task[1],
                            j * kSide + column};
                emitter.store(number(emitter.b, type, 0),
                              emitter.resultAddress(result, index), type, {});
              });
        });
      });
    }
    indices.forEach(ceilDiv(shape[1], kSide), [&](Size tile) {
      GradientTerms(emitter, tiles, op, task[0], task[1], tile * kSide).add();
    });
  });
}

} // namespace raddle::codegen
