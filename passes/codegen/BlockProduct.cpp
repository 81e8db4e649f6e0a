// The product of two blocks, a tile of registers at a time.

#include "passes/codegen/BlockProduct.h"

#include "passes/codegen/Strips.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle::codegen {

/// One turn of the inner loop reads about this much of the right side.
constexpr int64_t kTurnBytes = 8 * kCacheLineBytes;
constexpr int64_t kMostStepsPerTurn = 4;
/// A tile prefetches once each time it has read this much, so four tiles are
/// enough to fetch all of the upcoming block.
constexpr int64_t kBytesPerPrefetch = 4 * kCacheLineBytes;
/// A tile reads a line of each row on the left in so many steps.
constexpr int64_t kStretchSteps = 16;

namespace {
class TileEmitter {
public:
  TileEmitter(KernelEmitter &emitter, const BlockProduct &product)
      : emitter(emitter), b(emitter.b), indices(emitter.indices),
        product(product), type(product.sums.elementType),
        lanes(emitter.target.lanes), vectors(product.width / lanes),
        stepBytes(product.width *
                  storageBytes(product.rhs.front().elementType)),
        stepsPerTurn(llvm::bit_floor<uint64_t>(
            std::clamp<int64_t>(kTurnBytes / stepBytes, 1, kMostStepsPerTurn))),
        // A vector of 64-bit elements takes two registers.
        fullHeight((product.stream
                        ? streamingTileRows(emitter.target, product.width)
                        : emitter.target.tileRows) /
                   (type.getIntOrFloatBitWidth() > 32 ? 2 : 1)) {}

  /// Covers the rows with tiles of about equal height, since a low one waits
  /// for its sums. What is left, and a stream's rows, go in powers of two.
  void emit() {
    Size first = indices.constant(0), place = first, rest = product.rows;
    auto cover = [&](int64_t height, Size count, bool isAtMostOne) {
      if (!isAtMostOne)
        indices.forEach(count, [&](Size i) {
          emitTile(first + i * height, height, place + i);
        });
      else if (!count.is(0))
        when(emitter, emitter.isBelow(indices.constant(0), count),
             [&] { emitTile(first, height, place); });
      first = first + count * height;
      place = place + count;
    };
    int64_t height = fullHeight;
    if (!product.stream && height > 2 && !mod(rest, height).is(0)) {
      Size full = indices.named(
          maxOf(rest - ceilDiv(rest, height) * (height - 1), 0), rest + 1);
      cover(height, full, /*isAtMostOne=*/false);
      rest = indices.named(rest - full * height, rest + 1);
      --height;
    }
    for (bool isFirst = true; height > 0;
         height = llvm::bit_floor<uint64_t>(height - 1), isFirst = false) {
      cover(height, floorDiv(rest, height), !isFirst);
      rest = mod(rest, height);
    }
  }

private:
  void emitTile(Size firstRow, int64_t height, Size place) {
    SmallVector<Value> lhsRows;
    for (int64_t i = 0; i < height; ++i)
      lhsRows.push_back(
          product.lhsRow(indices.assumeBelow(firstRow + i, product.rows)));

    SmallVector<Value> tile(height * vectors,
                            number(b, VectorType::get(lanes, type), 0));
    if (product.carry)
      tile = branch(b, isSet(product.carry->resumes), tile, [&] {
        SmallVector<Value> carried;
        for (int64_t i = 0; i < height * vectors; ++i)
          carried.push_back(
              product.carry->block.load(emitter, firstRow + i / vectors,
                                        indices.constant(i % vectors * lanes)));
        return carried;
      });
    for (const Runs &runs : product.scattered)
      prefetchRuns(runs, place);
    Size done = indices.constant(0);
    if (product.lhsAhead) {
      Size stretches = floorDiv(product.depth, kStretchSteps);
      tile = indices.fold(stretches, tile, [&](Size i, ValueRange sums) {
        prefetchLhs(lhsRows, i * kStretchSteps);
        return addSteps(sums, lhsRows,
                        {i * kStretchSteps, indices.constant(kStretchSteps)},
                        place);
      });
      done = stretches * kStretchSteps;
    }
    tile = addSteps(tile, lhsRows, {done, product.depth - done}, place);
    auto finish = [&] {
      storeTile(tile, product.sums, firstRow, product.accumulates);
    };
    if (!product.carry)
      return finish();
    when(emitter, isSet(product.carry->pauses), [&] {
      storeTile(tile, product.carry->block, firstRow, /*accumulates=*/false);
    });
    when(emitter, isSet(-product.carry->pauses + 1), finish);
  }

  Value isSet(Size flag) { return emitter.isBelow(indices.constant(0), flag); }

  SmallVector<Value> addSteps(ValueRange tile, ArrayRef<Value> lhsRows,
                              Span steps, Size tileNumber) {
    Size turns = floorDiv(steps.count, stepsPerTurn);
    SmallVector<Value> whole =
        indices.fold(turns, tile, [&](Size turn, ValueRange carried) {
          if (!product.upcoming.empty())
            prefetchUpcoming(tileNumber * turns + turn);
          SmallVector<Value> sums(carried);
          for (int64_t i = 0; i < stepsPerTurn; ++i)
            sums =
                addTerms(sums, lhsRows, steps.first + turn * stepsPerTurn + i);
          return sums;
        });
    return indices.fold(
        mod(steps.count, stepsPerTurn), whole, [&](Size i, ValueRange sums) {
          return addTerms(sums, lhsRows,
                          steps.first + turns * stepsPerTurn + i);
        });
  }

  /// Adds the outer product of column `k` on the left and row `k` on the right.
  SmallVector<Value> addTerms(ValueRange tile, ArrayRef<Value> lhsRows,
                              Size k) {
    SmallVector<Value> right, sums;
    for (const MemoryBlock &block : product.rhs)
      for (int64_t j = 0; j < vectors / std::ssize(product.rhs); ++j)
        right.push_back(block.load(emitter, k, indices.constant(j * lanes)));
    Value column =
        indices.materialize(product.lhsStep ? k * product.lhsStep : k);
    for (Value row : lhsRows) {
      Value left = toVector(
          b, loadScalar(b, advance(b, row, type, column), type), lanes);
      for (Value vector : right)
        sums.push_back(multiplyAdd(left, vector, tile[sums.size()]));
    }
    return sums;
  }

  Value multiplyAdd(Value lhs, Value rhs, Value sum) {
    if (isa<FloatType>(type))
      return vector::FMAOp::create(b, lhs, rhs, sum);
    return arith::AddIOp::create(b, arith::MulIOp::create(b, lhs, rhs), sum);
  }

  /// Spreads the upcoming block evenly over all the turns of all the tiles, so
  /// that memory works while the multipliers do.
  void prefetchUpcoming(Size turn) {
    int64_t turnBytes = stepBytes * stepsPerTurn / std::ssize(product.rhs);
    int64_t count = llvm::divideCeil(
        turnBytes, product.stream ? kCacheLineBytes : kBytesPerPrefetch);
    Size share = ceilDiv(indices.constant(turnBytes),
                         ceilDiv(product.rows, fullHeight) * count);
    Size pace = indices.bind(indices.materialize(minOf(share, kCacheLineBytes)),
                             indices.constant(kCacheLineBytes + 1));
    Size first = turn * count * pace;
    if (product.stream)
      first = first + oneIfAtMost(product.stream->endBytes, first) *
                          product.stream->gapBytes;
    for (int64_t i = 0; i < count; ++i)
      for (Value block : product.upcoming)
        prefetch(emitter, block, first + pace * i);
  }

  /// Fetches one tile's share of `runs`.
  void prefetchRuns(const Runs &runs, Size tileNumber) {
    // A run that starts within a line ends in one more.
    int64_t perRun = llvm::divideCeil(runs.sizeBytes, kCacheLineBytes) + 1;
    Size lines = runs.count * perRun;
    Size share = indices.named(
        ceilDiv(lines, maxOf(ceilDiv(product.rows, fullHeight), 1)), lines + 1);
    Size first = indices.named(minOf(tileNumber * share, lines), lines + 1);
    indices.forEach(minOf(share, lines - first), [&](Size i) {
      Size line = indices.named(first + i, lines);
      prefetch(
          emitter, runs.first,
          floorDiv(line, perRun) * runs.strideBytes +
              minOf(mod(line, perRun) * kCacheLineBytes, runs.sizeBytes - 1));
    });
  }

  void prefetchLhs(ArrayRef<Value> lhsRows, Size k) {
    for (Value row : lhsRows)
      prefetch(emitter, row,
               (product.lhsAhead + k) * (type.getIntOrFloatBitWidth() / 8));
  }

  void storeTile(ArrayRef<Value> tile, const MemoryBlock &block, Size firstRow,
                 bool accumulates) {
    MemoryBlock sums = block.from(emitter, firstRow, indices.constant(0));
    for (auto [i, vector] : llvm::enumerate(tile)) {
      Size row = indices.constant(i / vectors);
      Size column = indices.constant(i % vectors * lanes);
      Value sum = vector;
      if (accumulates)
        sum = emitBinary(b, graph::BinaryKind::Add,
                         sums.load(emitter, row, column), sum, type);
      sums.store(emitter, sum, row, column);
    }
  }

  KernelEmitter &emitter;
  ImplicitLocOpBuilder &b;
  Indices &indices;
  const BlockProduct &product;
  Type type;
  int64_t lanes, vectors, stepBytes, stepsPerTurn, fullHeight;
};
} // namespace

void emitBlockProduct(KernelEmitter &emitter, const BlockProduct &product) {
  TileEmitter(emitter, product).emit();
}

void forEachPass(KernelEmitter &emitter, const BlockProduct &product,
                 int64_t passDepth, const MemoryBlock &carry,
                 function_ref<void(const BlockProduct &)> body) {
  Indices &indices = emitter.indices;
  auto skip = [&](Value pointer, Type type, Size count) {
    return advance(emitter.b, pointer, type, indices.materialize(count));
  };
  Partition passes(product.depth, passDepth);
  indices.forEach(passes.count, [&](Size number) {
    Span span = passes[number];
    BlockProduct pass = product;
    pass.depth = span.count;
    pass.carry = {carry, minOf(number, 1), minOf(passes.count - 1 - number, 1)};
    auto lhsRow = [&](Size row) {
      return skip(product.lhsRow(row), product.sums.elementType, span.first);
    };
    pass.lhsRow = lhsRow;
    Type rhsType = product.rhs.front().elementType;
    Size skipped = span.first * product.rhs.front().stride;
    for (MemoryBlock &block : pass.rhs)
      block.base = skip(block.base, rhsType, skipped);
    for (Value &next : pass.upcoming)
      next = skip(next, rhsType, skipped);
    if (pass.stream)
      pass.stream->endBytes =
          pass.stream->endBytes - skipped * storageBytes(rhsType);
    for (Runs &runs : pass.scattered) {
      runs.count = ceilDiv(runs.count, passes.count);
      runs.first = skip(runs.first, emitter.b.getI8Type(),
                        number * runs.count * runs.strideBytes);
    }
    body(pass);
  });
}

int64_t streamingTileRows(const Target &target, int64_t width) {
  constexpr int64_t kMostRows = 8;
  return llvm::bit_floor<uint64_t>(std::clamp<int64_t>(
      target.tileRows * target.tileColumns / width, 1, kMostRows));
}

int64_t productWidth(const Target &target, Size columns) {
  std::optional<int64_t> known = columns.asConstant();
  if (!known || *known == 0)
    return target.tileColumns;
  int64_t products = llvm::divideCeil(*known, target.tileColumns);
  return llvm::alignTo(llvm::divideCeil(*known, products), target.lanes);
}

} // namespace raddle::codegen
