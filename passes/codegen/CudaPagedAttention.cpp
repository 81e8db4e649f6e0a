// Paged attention on CUDA.
//
// A task owns one part of the keys, which it meets a block at a time, and a
// tile of up to four rows: the query heads of one group and, if those are few,
// of a prompt's next tokens. Keys and values go straight from memory to
// registers, 16 bytes a thread, with neighbouring threads at neighbouring
// addresses.

#include "passes/codegen/AttentionParts.h"
#include "passes/codegen/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::kPageSlots;

/// A thread for each key of a block, and a warp for each row's softmax.
constexpr int64_t kThreads = graph::kGpuBlockKeys;
constexpr int64_t kWarps = kThreads / kWarpSize;
/// The loads that a thread starts before it waits for the first.
constexpr int64_t kLoadsInFlight = 8;

namespace {
class CudaPagedAttention : AttentionParts {
public:
  CudaPagedAttention(KernelEmitter &emitter, graph::AttentionPartsOp op)
      : AttentionParts(emitter, op, kThreads, kWarps),
        thread(emitter.useThreads(kThreads)),
        valueVectors(llvm::divideCeilSigned(valueSize, laneCount)),
        rowThreads(llvm::bit_ceil<uint64_t>(valueVectors)),
        tileTokens(kWarps / tileHeads) {}

  void emit() {
    if (rowThreads > kThreads)
      throw graph::BuildError("on CUDA, paged attention takes heads of up to " +
                              Twine(kThreads * laneCount) + " features, not " +
                              Twine(valueSize));
    auto allocate = [&](int64_t count, Type element) {
      return emitter.allocateScratch(
          indices.constant(count * element.getIntOrFloatBitWidth() / 8));
    };
    queries = allocate(keySize * kWarps, type);
    scores = allocate(kWarps * kThreads, type);
    weights = allocate(kThreads * kWarps, type);
    decays = allocate(kWarps, type);
    slots = allocate(kThreads, b.getI64Type());
    shares = allocate(tileTokens * tileHeads * kThreads * laneCount, type);

    emitter.forEachTask({tokens, groups, parts, headTiles}, [&](Index task) {
      token = task[0];
      group = task[1];
      part = task[2];
      headTile = task[3];
      table.guard(token, [&] { chooseTile(); });
    });
  }

private:
  /// A key's place in its block, and its slot among all the cache's. One that
  /// is not seen has the slot of the nearest that is.
  struct Key {
    Size number, slot;
  };

  /// If a tile's worth of tokens follow each other in one sequence, the task of
  /// the first does the work of them all.
  void chooseTile() {
    if (tileTokens == 1)
      return attend(1);
    Size first = floorDiv(token, tileTokens) * tileTokens;
    Value isRun = number(b, b.getI1Type(), 1);
    for (int64_t i = 0; i + 1 < tileTokens; ++i)
      isRun = arith::AndIOp::create(
          b, isRun,
          table.isFollowed(indices.named(minOf(first + i, tokens - 1), tokens),
                           tokens));
    when(emitter, arith::AndIOp::create(b, isRun, isZero(token - first)),
         [&] { attend(tileTokens); });
    when(emitter, negate(isRun), [&] { attend(1); });
  }

  void attend(int64_t tokenCount) {
    rows = tokenCount * tileHeads;
    place = table.placeOf(token);
    begin = indices.named(firstSeen(place.position), table.positionLimit());
    end = place.position + tokenCount;
    Span blocks = ownBlocks(begin, end);
    share(keySize * kWarps, [&](Size at) {
      Size feature = indices.named(mod(at, keySize), indices.constant(keySize));
      Size row = floorDiv(at, keySize);
      store(emitter.element(op.getQuery(), {tokenOf(tileRow(row)),
                                            headOf(tileRow(row)), feature}),
            queries, feature * kWarps + row);
    });
    emitter.barrier();

    // The warp's peak, this thread's share of its total, and the value sums.
    SmallVector<Value> state{lowest(), number(b, type, 0)};
    state.append(rows, number(b, vectorType, 0));
    state = indices.fold(
        blocks.count, state, [&](Size i, SmallVector<Value> state) {
          Key key = scoreKeys(indices.named(blocks.first + i * parts * kThreads,
                                            table.positionLimit()));
          emitter.barrier();
          emitter.store(indices.materialize(key.slot), {slots, key.number},
                        b.getI64Type(), {});
          weigh(state[0], state[1]);
          emitter.barrier();
          llvm::copy(addValues(ArrayRef(state).drop_front(2)), &state[2]);
          return state;
        });
    finish(state[0], state[1], ArrayRef(state).drop_front(2));
  }

  /// Sixteen threads share a page. Each multiplies a vector of its slots by
  /// some of the features, and ends up with the score of the key it returns.
  Key scoreKeys(Size blockStart) {
    int64_t slotThreads = kPageSlots / laneCount;
    Size firstSlot = named(mod(thread, slotThreads), slotThreads) * laneCount;
    Size firstFeature =
        named(floorDiv(mod(thread, kPageSlots), slotThreads), laneCount);
    Size own =
        floorDiv(thread, kPageSlots) * kPageSlots + firstSlot + firstFeature;
    Size key = blockStart + own;
    Size seen =
        indices.named(minOf(maxOf(key, begin), end - 1), table.positionLimit());
    Size page = table.pageOf({place.sequence, seen});
    Lanes lanes = indices.lanesFrom(firstSlot, indices.constant(kPageSlots),
                                    /*masked=*/false);

    auto featureAt = [&](Size step) {
      return indices.assumeBelow(step * laneCount + firstFeature,
                                 indices.constant(keySize));
    };
    auto load = [&](Size step) {
      return Term{emitter.elements(
                      op.getKeyCache(),
                      {page, group, featureAt(step), lanes.position}, lanes),
                  featureAt(step)};
    };
    int64_t steps = keySize / laneCount;
    SmallVector<Value> products =
        addTerms(SmallVector<Value>(rows, number(b, vectorType, 0)), queries,
                 steps, load);
    if (int64_t rest = keySize % laneCount)
      products =
          branch(b, emitter.isBelow(firstFeature, indices.constant(rest)),
                 products, [&] {
                   return addTerms(products, queries, 1, [&](Size) {
                     return load(indices.constant(steps));
                   });
                 });

    for (int64_t i = 0; i < rows; ++i) {
      Size row = indices.constant(i), last = place.position + i / tileHeads;
      Value isSeen =
          emitter.isBelow(key - firstSeen(last), last + 1 - firstSeen(last));
      store(scoreOf(sumOwnLane(products[i], firstFeature, slotThreads),
                    tokenOf(row), headOf(row), seen, isSeen),
            scores, own + i * kThreads);
    }
    return {own, page * kPageSlots + mod(seen, kPageSlots)};
  }

  /// Of as many threads as lanes, which are `stride` apart, each `member` gets
  /// the sum of its own lane. Every round halves the lanes that it holds.
  Value sumOwnLane(Value vector, Size member, int64_t stride) {
    SmallVector<Value> held;
    for (int64_t lane = 0; lane < laneCount; ++lane)
      held.push_back(vector::ExtractOp::create(b, vector, lane));
    for (int64_t half = laneCount / 2; half > 0; half /= 2) {
      Value keepsLow =
          emitter.isBelow(mod(member, 2 * half), indices.constant(half));
      for (int64_t i = 0; i < half; ++i) {
        Value kept = emitSelect(b, keepsLow, held[i], held[i + half]);
        Value given = emitSelect(b, keepsLow, held[i + half], held[i]);
        held[i] = apply(BinaryKind::Add, kept,
                        emitter.exchange(given, int32_t(half * stride)));
      }
    }
    return held.front();
  }

  /// Each warp turns one row's scores into weights.
  void weigh(Value &peak, Value &total) {
    Size warp = floorDiv(thread, kWarpSize), lane = mod(thread, kWarpSize);
    SmallVector<Value> own;
    Value before = peak;
    for (int64_t key = 0; key < kThreads; key += kWarpSize) {
      own.push_back(emitter.load(
          {scores, tileRow(warp) * kThreads + lane + key}, type, {}));
      peak = higher(own.back(), peak);
    }
    peak = emitter.reduceTeam({kWarpSize, lane}, BinaryKind::Max, peak, type);
    Value decay = weightOf(before, peak);
    when(emitter, emitter.isBelow(lane, indices.constant(1)),
         [&] { store(decay, decays, warp); });
    total = apply(BinaryKind::Mul, total, decay);
    for (auto [i, score] : llvm::enumerate(own)) {
      Value weight = weightOf(score, peak);
      store(weight, weights, (lane + int64_t(i) * kWarpSize) * kWarps + warp);
      total = apply(BinaryKind::Add, total, weight);
    }
  }

  /// `rowThreads` threads share a value, and each sums a vector of features
  /// over some of the keys.
  SmallVector<Value> addValues(ArrayRef<Value> before) {
    Value decay = loadRows(decays, zero);
    SmallVector<Value> sums;
    for (auto [row, sum] : llvm::enumerate(before))
      sums.push_back(apply(BinaryKind::Mul, sum,
                           vector::ExtractOp::create(b, decay, row)));
    Size vector =
        named(minOf(mod(thread, rowThreads), valueVectors - 1), valueVectors);
    Lanes lanes =
        indices.lanesFrom(vector * laneCount, indices.constant(valueSize),
                          /*masked=*/valueSize % laneCount != 0);
    Size slotCount = graph::shapeOf(op.getValueCache())[0] * kPageSlots;
    return addTerms(sums, weights, rowThreads, [&](Size step) {
      Size key = step * (kThreads / rowThreads) + floorDiv(thread, rowThreads);
      Size slot = indices.bind(emitter.load({slots, key}, b.getI64Type(), {}),
                               slotCount);
      return Term{emitter.elements(op.getValueCache(),
                                   {floorDiv(slot, kPageSlots), group,
                                    mod(slot, kPageSlots), lanes.position},
                                   lanes),
                  key};
    });
  }

  void finish(Value peak, Value total, ArrayRef<Value> sums) {
    Size warp = floorDiv(thread, kWarpSize), lane = mod(thread, kWarpSize);
    total = emitter.reduceTeam({kWarpSize, lane}, BinaryKind::Add, total, type);
    when(emitter, emitter.isBelow(lane, indices.constant(1)), [&] {
      when(emitter, isStored(warp),
           [&] { storeStatistics(tokenOf(warp), headOf(warp), peak, total); });
    });

    for (auto [row, sum] : llvm::enumerate(sums))
      storeVector(
          b, sum,
          pointer(shares, (thread + int64_t(row) * kThreads) * laneCount), type,
          /*mask=*/{}, laneCount);
    emitter.barrier();
    share(rows * valueSize, [&](Size at) {
      Size row = floorDiv(at, valueSize);
      Size feature = named(mod(at, valueSize), valueSize);
      Value sum = indices.fold(
          indices.constant(kThreads / rowThreads), number(b, type, 0),
          [&](Size i, ValueRange sum) -> SmallVector<Value> {
            Size first = (row * kThreads + i * rowThreads) * laneCount;
            return {apply(BinaryKind::Add, sum[0],
                          emitter.load({shares, first + feature}, type, {}))};
          })[0];
      when(emitter, isStored(row), [&] {
        emitter.store(sum,
                      emitter.resultAddress(
                          0, {tokenOf(row), headOf(row), part, feature}),
                      type, {});
      });
    });
  }

  /// A vector from the cache, and the row of shared memory that has its factor
  /// for each row of the tile.
  struct Term {
    Value vector;
    Size row;
  };

  SmallVector<Value> addTerms(ValueRange initial, Value factors, int64_t count,
                              function_ref<Term(Size)> load) {
    auto addBatch = [&](SmallVector<Value> sums, Size first, int64_t length) {
      SmallVector<Term> terms;
      for (int64_t i = 0; i < length; ++i)
        terms.push_back(load(first + i));
      for (const Term &term : terms) {
        Value own = loadRows(factors, term.row);
        for (auto [row, sum] : llvm::enumerate(sums))
          sum = vector::FMAOp::create(
              b, toVector(b, vector::ExtractOp::create(b, own, row), laneCount),
              term.vector, sum);
      }
      return sums;
    };
    int64_t rest = count % kLoadsInFlight;
    SmallVector<Value> sums = indices.fold(
        indices.constant(count / kLoadsInFlight), initial,
        [&](Size i, ValueRange sums) {
          return addBatch(sums, i * kLoadsInFlight, kLoadsInFlight);
        });
    return addBatch(sums, indices.constant(count - rest), rest);
  }

  /// Shares [0, count) among the threads.
  void share(int64_t count, function_ref<void(Size)> body) {
    indices.forEach(ceilDiv(indices.constant(count) - thread, kThreads),
                    [&](Size i) { body(named(i * kThreads + thread, count)); });
  }

  /// The warps past the tile's last row repeat that one.
  Size tileRow(Size warp) const { return minOf(warp, rows - 1); }
  Size tokenOf(Size row) {
    return indices.named(token + floorDiv(row, tileHeads), tokens);
  }
  Size headOf(Size row) { return headAt(headTile, mod(row, tileHeads)); }
  /// A tile of several tokens has all the group's heads.
  Value isStored(Size row) {
    Size heads = minOf(groupHeads - headTile * tileHeads, tileHeads);
    return emitter.isBelow(row, heads * (rows / tileHeads));
  }
  Size named(Size size, int64_t extent) {
    return indices.named(size, indices.constant(extent));
  }
  Value pointer(Value shared, Size offset) {
    return advance(b, shared, type, indices.materialize(offset));
  }
  void store(Value value, Value shared, Size offset) {
    storeScalar(b, value, pointer(shared, offset), type);
  }
  Value loadRows(Value shared, Size row) {
    return loadVector(b, pointer(shared, row * kWarps), type, kWarps,
                      /*mask=*/{}, kWarps);
  }

  Size thread;
  /// The vectors in a value, and the threads that take one each.
  int64_t valueVectors, rowThreads;
  /// The most tokens in a tile, and the rows of the one at hand.
  int64_t tileTokens, rows = 0;
  /// In shared memory: (feature, row), (row, key), (key, row) and (row).
  Value queries, scores, weights, decays;
  /// Also there: where each key's value is, and each thread's sums at the end.
  Value slots, shares;
  Size token, headTile;
  /// That of `token`, and the keys that any row sees.
  PageTable::Place place;
  Size begin, end;
};
} // namespace

void scheduleCudaAttentionParts(KernelEmitter &emitter,
                                graph::AttentionPartsOp op) {
  CudaPagedAttention(emitter, op).emit();
}

} // namespace raddle::codegen
