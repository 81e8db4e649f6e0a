// The loops of paged attention on a CPU.
//
// A task owns some tokens, one key-value head and one part of the keys, which
// it reads where they lie. Each score and each weighted sum is one chain of
// multiply-adds, in an order that the token's position alone decides. So tiles
// of any shape give the same bits.

#include "passes/codegen/AttentionParts.h"
#include "passes/codegen/Blocks.h"
#include "passes/codegen/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::kPageSlots;

/// A block of keys comes from memory once for so many tokens of a prompt.
constexpr int64_t kTaskTokens = 24;

namespace {
class PagedAttentionSchedule : AttentionParts {
public:
  PagedAttentionSchedule(KernelEmitter &emitter, graph::AttentionPartsOp op)
      : AttentionParts(emitter, op, graph::kCpuBlockKeys,
                       emitter.target.tileRows),
        tileTokens(emitter.target.tileRows / tileHeads),
        tileVectors(emitter.target.tileRows * emitter.target.tileColumns /
                    laneCount) {}

  void emit() {
    auto allocate = [&](Size rows, int64_t columns) {
      return MemoryBlock::allocate(emitter, type, rows,
                                   indices.constant(columns));
    };
    Size rows = headTiles * tileHeads * kTaskTokens;
    queries = allocate(rows, keySize);
    sums = allocate(rows, valueSize);
    peaks = allocate(rows, laneCount);
    totals = allocate(rows, laneCount);
    scores = allocate(indices.constant(tileTokens * tileHeads), blockKeys);
    decays = allocate(indices.constant(tileTokens * tileHeads), laneCount);

    Partition blocks(tokens, kTaskTokens);
    emitter.forEachTask({blocks.count, groups, parts}, [&](Index task) {
      group = task[1];
      part = task[2];
      Span own = blocks[task[0]];
      table.guard(indices.named(own.first, tokens), [&] { findRuns(own); });
    });
  }

private:
  /// Rows of neighbouring tokens, which see the same `keys` of the block.
  struct Tile {
    Size firstToken;
    int64_t tokenCount;
    Size headTile;
    Span keys;
  };

  /// A run is some tokens that follow each other in one sequence.
  void findRuns(Span own) {
    indices.fold(
        own.count, indices.materialize(0),
        [&](Size i, ValueRange start) -> SmallVector<Value> {
          Size token = indices.named(own.first + i, tokens);
          Value goesOn = table.isFollowed(token, own.first + own.count);
          when(emitter, negate(goesOn), [&] {
            PageTable::Place here = table.placeOf(token);
            Size first = indices.bind(start[0], own.count);
            run = {indices.named(own.first + first, tokens),
                   indices.named(i - first + 1,
                                 indices.constant(kTaskTokens + 1))};
            sequence = here.sequence;
            firstPosition = indices.named(here.position - (i - first),
                                          table.positionLimit());
            attendRun();
          });
          return {emitSelect(b, goesOn, start[0], indices.materialize(i + 1))};
        });
  }

  void attendRun() {
    Span blocks =
        ownBlocks(firstSeen(firstPosition), firstPosition + run.count);
    Size rows = run.count * headTiles * tileHeads;
    sums.fill(emitter, 0, rows, indices.constant(valueSize));
    totals.fill(emitter, 0, rows, indices.constant(laneCount));
    forEachRow([&](Size row, Size token, Size head) {
      peaks.store(emitter, toVector(b, lowest(), laneCount), row, zero);
      when(emitter, emitter.isBelow(zero, blocks.count), [&] {
        forEachFeatures(keySize, [&](const Lanes &lanes) {
          emitter.store(emitter.elements(op.getQuery(),
                                         {token, head, lanes.position}, lanes),
                        queries.address(row, lanes.position), type, lanes);
        });
      });
    });
    indices.forEach(blocks.count, [&](Size i) {
      blockStart = indices.named(blocks.first + i * parts * blockKeys,
                                 table.positionLimit());
      attendBlock();
    });
    // A row that fills up a tile stores what its head's own row did.
    forEachRow([&](Size row, Size token, Size head) {
      forEachFeatures(valueSize, [&](const Lanes &lanes) {
        emitter.store(
            emitter.load(sums.address(row, lanes.position), type, lanes),
            emitter.resultAddress(0, {token, head, part, lanes.position}), type,
            lanes);
      });
      storeStatistics(token, head,
                      emitter.load(peaks.address(row, zero), type, {}),
                      reduceLanes(b, BinaryKind::Add,
                                  totals.load(emitter, row, zero), type));
    });
  }

  void attendBlock() {
    indices.forEach(ceilDiv(run.count, tileTokens), [&](Size i) {
      Size first = i * tileTokens;
      Size count = minOf(run.count - first, tileTokens);
      auto attendEach = [&] {
        indices.forEach(count, [&](Size j) { attendTokens(first + j, 1); });
      };
      if (tileTokens == 1)
        return attendEach();
      // Neither end of the keys moves back from one token to the next.
      Span early = keysSeenBy(first), late = keysSeenBy(first + tileTokens - 1);
      Value seeAlike = arith::AndIOp::create(
          b, isZero(count - tileTokens),
          isZero(late.first * 2 + late.count - early.first * 2 - early.count));
      when(emitter, seeAlike, [&] { attendTokens(first, tileTokens); });
      when(emitter, negate(seeAlike), attendEach);
    });
  }

  /// The keys of the block that a token of the run sees.
  Span keysSeenBy(Size token) {
    auto within = [&](Size key) {
      return indices.named(minOf(maxOf(key - blockStart, 0), blockKeys),
                           indices.constant(blockKeys + 1));
    };
    Size begin = within(firstSeen(firstPosition + token));
    return {begin, within(firstPosition + token + 1) - begin};
  }

  void attendTokens(Size first, int64_t count) {
    Span keys = keysSeenBy(first);
    when(emitter, emitter.isBelow(zero, keys.count), [&] {
      indices.forEach(headTiles, [&](Size headTile) {
        Tile tile{first, count, headTile, keys};
        multiplyKeys(tile);
        Size height = indices.constant(count * tileHeads);
        // In two loops, a row's exponentials need not wait for its maximum.
        indices.forEach(height, [&](Size row) { findPeak(tile, row); });
        indices.forEach(height, [&](Size row) { weigh(tile, row); });
        addValues(tile);
      });
    });
  }

  void multiplyKeys(const Tile &tile) {
    int64_t height = tile.tokenCount * tileHeads;
    int64_t vectors = llvm::bit_floor<uint64_t>(
        std::min(tileVectors / height, blockKeys / laneCount));
    forEachPiece(tile.keys, vectors * laneCount, [&](Size firstKey) {
      // Whole vectors are read, and from the tile's own pages alone.
      SmallVector<Size> pages;
      for (int64_t key = 0; key < vectors * laneCount; key += kPageSlots)
        pages.push_back(pageAt(minOf(maxOf(firstKey + key, tile.keys.first),
                                     tile.keys.first + tile.keys.count - 1)));
      SmallVector<Value> products = indices.fold(
          indices.constant(keySize),
          SmallVector<Value>(height * vectors, number(b, vectorType, 0)),
          [&](Size feature, ValueRange sums) {
            if (tile.tokenCount == 1)
              for (Size page : pages)
                prefetchValues(page, feature * kPageSlots);
            return addOuterProduct(
                sums, height,
                [&](int64_t row) {
                  return queries.address(stateRow(tile, row), feature);
                },
                [&](int64_t vector) {
                  Lanes slots = indices.lanesFrom(
                      mod(firstKey + vector * laneCount, kPageSlots),
                      indices.constant(kPageSlots), /*masked=*/false);
                  return emitter.elements(
                      op.getKeyCache(),
                      {pages[vector * laneCount / kPageSlots], group, feature,
                       slots.position},
                      slots);
                });
          });
      for (int64_t at = 0; at < height * vectors; ++at)
        scores.store(emitter, products[at], indices.constant(at / vectors),
                     firstKey + at % vectors * laneCount);
    });
  }

  /// The processor cannot foresee a jump to another page.
  void prefetchValues(Size page, Size offset) {
    std::optional<Address> first =
        emitter.addressOf(op.getValueCache(), {page, group, zero, zero});
    if (first)
      LLVM::Prefetch::create(
          b,
          advance(b, first->base, graph::elementTypeOf(op.getValueCache()),
                  indices.materialize(first->offset + offset)),
          /*rw=*/0, /*hint=*/3, /*cache=*/1);
  }

  /// Turns a row's products into scores, and moves its peak up to them.
  void findPeak(const Tile &tile, Size row) {
    Size token = indices.named(
        run.first + tile.firstToken + floorDiv(row, tileHeads), tokens);
    Size head = headAt(tile.headTile, mod(row, tileHeads));
    Value before = peaks.load(emitter, stateRow(tile, row), zero);
    Value top = foldPieces(
        tile.keys, laneCount, before,
        [&](Size key, ValueRange top) -> SmallVector<Value> {
          Lanes lanes = indices.lanesFrom(
              blockStart + key, table.positionLimit(), /*masked=*/false);
          lanes.mask = lanesWithin(key, tile.keys);
          Value score = scoreOf(scores.load(emitter, row, key), token, head,
                                lanes.position, lanes.mask, lanes);
          scores.store(emitter, score, row, key);
          return {higher(score, top[0])};
        })[0];
    Value peak =
        toVector(b,
                 vector::ReductionOp::create(b, vector::CombiningKind::MAXNUMF,
                                             top, arith::FastMathFlags::nnan),
                 laneCount);
    peaks.store(emitter, peak, stateRow(tile, row), zero);
    decays.store(emitter, weightOf(before, peak), row, zero);
  }

  /// Turns a row's scores into weights.
  void weigh(const Tile &tile, Size row) {
    Size state = stateRow(tile, row);
    Value peak = peaks.load(emitter, state, zero);
    Value total =
        foldPieces(tile.keys, laneCount,
                   apply(BinaryKind::Mul, totals.load(emitter, state, zero),
                         decays.load(emitter, row, zero)),
                   [&](Size key, ValueRange total) -> SmallVector<Value> {
                     Value weight =
                         weightOf(scores.load(emitter, row, key), peak);
                     scores.store(emitter, weight, row, key);
                     return {apply(BinaryKind::Add, total[0], weight)};
                   })[0];
    totals.store(emitter, total, state, zero);
  }

  void addValues(const Tile &tile) {
    int64_t all = llvm::divideCeilSigned(valueSize, laneCount);
    int64_t panels = llvm::divideCeilSigned(
        all, tileVectors / (tile.tokenCount * tileHeads));
    int64_t width = llvm::divideCeilSigned(all, panels) * laneCount;
    indices.forEach(indices.constant(valueSize / width),
                    [&](Size i) { addPanel(tile, i * width, width); });
    if (int64_t rest = valueSize % width)
      addPanel(tile, indices.constant(valueSize - rest), rest);
  }

  /// Adds `width` features of each weighted value to the decayed sums.
  void addPanel(const Tile &tile, Size firstFeature, int64_t width) {
    int64_t height = tile.tokenCount * tileHeads;
    int64_t vectors = llvm::divideCeilSigned(width, laneCount);
    auto featureAt = [&](int64_t at) {
      return firstFeature + at % vectors * laneCount;
    };
    SmallVector<Value> panel;
    for (int64_t at = 0; at < height * vectors; ++at)
      panel.push_back(
          apply(BinaryKind::Mul,
                sums.load(emitter, stateRow(tile, at / vectors), featureAt(at)),
                decays.load(emitter, indices.constant(at / vectors), zero)));

    auto addPage = [&](Size pageStart, ValueRange before) {
      Size begin = indices.named(maxOf(pageStart, tile.keys.first),
                                 indices.constant(blockKeys));
      Size end =
          minOf(pageStart + kPageSlots, tile.keys.first + tile.keys.count);
      Size page = pageAt(begin);
      return indices.fold(end - begin, before, [&](Size i, ValueRange sums) {
        Size slot = indices.assumeBelow(begin - pageStart + i,
                                        indices.constant(kPageSlots));
        return addOuterProduct(
            sums, height,
            [&](int64_t row) {
              return scores.address(indices.constant(row), begin + i);
            },
            [&](int64_t vector) {
              Lanes lanes = indices.lanesFrom(
                  featureAt(vector), indices.constant(valueSize),
                  /*masked=*/(vector + 1) * laneCount > width);
              return emitter.elements(op.getValueCache(),
                                      {page, group, slot, lanes.position},
                                      lanes);
            });
      });
    };
    panel = foldPieces(tile.keys, kPageSlots, panel, addPage);
    for (int64_t at = 0; at < height * vectors; ++at)
      sums.store(emitter, panel[at], stateRow(tile, at / vectors),
                 featureAt(at));
  }

  /// Adds to a row-major tile the products of a number for each row and a
  /// vector for each column. The shorter side waits in registers.
  SmallVector<Value> addOuterProduct(ValueRange tile, int64_t height,
                                     function_ref<Address(int64_t)> numberAt,
                                     function_ref<Value(int64_t)> vectorAt) {
    int64_t width = std::ssize(tile) / height;
    SmallVector<Value> numbers(height), vectors(width), result(tile);
    for (int64_t at = 0; at < height * width; ++at) {
      int64_t row = height < width ? at % height : at / width;
      int64_t column = height < width ? at / height : at % width;
      if (!numbers[row])
        numbers[row] =
            toVector(b, emitter.load(numberAt(row), type, {}), laneCount);
      if (!vectors[column])
        vectors[column] = vectorAt(column);
      Value &sum = result[row * width + column];
      sum = vector::FMAOp::create(b, numbers[row], vectors[column], sum);
    }
    return result;
  }

  /// Folds over the first keys of the aligned pieces that cover `keys`.
  SmallVector<Value>
  foldPieces(Span keys, int64_t length, ValueRange initial,
             function_ref<SmallVector<Value>(Size, ValueRange)> body) {
    Size pieces = indices.constant(blockKeys / length);
    Size first = floorDiv(keys.first, length);
    Size count = ceilDiv(keys.first + keys.count, length) - first;
    return indices.fold(indices.named(count, pieces + 1), initial,
                        [&](Size i, ValueRange carried) {
                          return body(indices.named(first + i, pieces) * length,
                                      carried);
                        });
  }

  void forEachPiece(Span keys, int64_t length, function_ref<void(Size)> body) {
    foldPieces(keys, length, {}, [&](Size firstKey, ValueRange) {
      body(firstKey);
      return SmallVector<Value>();
    });
  }

  void forEachRow(function_ref<void(Size row, Size token, Size head)> body) {
    Size tokenRows = headTiles * tileHeads;
    indices.forEach(run.count, [&](Size i) {
      Size token = indices.named(run.first + i, tokens);
      indices.forEach(tokenRows, [&](Size row) {
        body(i * tokenRows + row, token, headAt(zero, row));
      });
    });
  }

  void forEachFeatures(int64_t count, function_ref<void(const Lanes &)> body) {
    Size extent = indices.constant(count);
    indices.forEachVector(zero, extent, extent, body);
  }

  /// Where a row of a tile is among the rows of the run.
  Size stateRow(const Tile &tile, Size row) {
    Size token = tile.firstToken + floorDiv(row, tileHeads);
    return (token * headTiles + tile.headTile) * tileHeads +
           mod(row, tileHeads);
  }
  Size stateRow(const Tile &tile, int64_t row) {
    return stateRow(tile, indices.constant(row));
  }

  /// Which of the lanes from `firstKey` on are in `keys`. Narrow numbers make
  /// the comparison one instruction.
  Value lanesWithin(Size firstKey, Span keys) {
    auto narrow = [&](Size size) {
      return toVector(
          b,
          arith::TruncIOp::create(b, b.getI32Type(), indices.materialize(size)),
          laneCount);
    };
    Value numbers = arith::ConstantOp::create(
        b, b.getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(laneCount))));
    Value offsets =
        arith::AddIOp::create(b, numbers, narrow(firstKey - keys.first));
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, offsets,
                                 narrow(keys.count));
  }

  Size pageAt(Size key) { return table.pageOf({sequence, blockStart + key}); }

  /// The most tokens in a tile, and the sums that fit in registers.
  int64_t tileTokens, tileVectors;
  /// A row for each token of a run and each head. The lanes of `peaks` are
  /// equal, and those of `totals` are parts of a sum.
  MemoryBlock queries, sums, peaks, totals;
  /// A row for each of a tile's. `scores` ends up as the weights.
  MemoryBlock scores, decays;
  Span run;
  Size sequence, firstPosition, blockStart;
};
} // namespace

void scheduleAttentionParts(KernelEmitter &emitter,
                            graph::AttentionPartsOp op) {
  PagedAttentionSchedule(emitter, op).emit();
}

} // namespace raddle::codegen
