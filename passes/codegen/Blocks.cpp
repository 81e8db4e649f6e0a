// Cutting matrices into blocks that fit the caches, and copying them there.

#include "passes/codegen/Blocks.h"

#include "passes/codegen/Strips.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle::codegen {

/// Fewer multiplications than this take less time than handing them to a
/// thread.
constexpr int64_t kTaskWork = 1 << 18;
/// Shorter runs, such as the colours of a pixel, are quicker to copy one by
/// one.
constexpr int64_t kShortestVector = 4;

MemoryBlock MemoryBlock::allocate(KernelEmitter &emitter, Type elementType,
                                  Size rows, Size columns) {
  int64_t lanes = emitter.target.lanes;
  int64_t elementBytes = storageBytes(elementType);
  // Rows start on cache lines, and the extra one keeps them out of each other's
  // cache sets.
  int64_t unit = std::max(lanes, kCacheLineBytes / elementBytes);
  Size stride = roundUp(columns, unit) + unit;
  Size bytes = roundUp(rows, lanes) * stride * elementBytes;
  return {emitter.allocateScratch(bytes), elementType, stride};
}

Value MemoryBlock::pointer(KernelEmitter &emitter, Size row,
                           Size column) const {
  return advance(emitter.b, base, elementType,
                 emitter.indices.materialize(address(row, column).offset));
}

Value MemoryBlock::load(KernelEmitter &emitter, Size row, Size column) const {
  return loadVector(emitter.b, pointer(emitter, row, column), elementType,
                    emitter.target.lanes);
}

void MemoryBlock::store(KernelEmitter &emitter, Value vector, Size row,
                        Size column) const {
  storeVector(emitter.b, vector, pointer(emitter, row, column), elementType);
}

void MemoryBlock::fill(KernelEmitter &emitter, double value, Size rows,
                       Size columns) const {
  int64_t lanes = emitter.target.lanes;
  Value vector = number(emitter.b, VectorType::get(lanes, elementType), value);
  emitter.indices.forEach(rows, [&](Size row) {
    emitter.indices.forEach(ceilDiv(columns, lanes), [&](Size i) {
      store(emitter, vector, row, i * lanes);
    });
  });
}

Partition::Partition(Size extent, int64_t step)
    : Partition(extent, graph::constantSize(extent.getContext(), step),
                ceilDiv(extent, step)) {}

Partition Partition::even(Size extent, int64_t limit, int64_t unit) {
  Size step = roundUp(ceilDiv(extent, ceilDiv(extent, limit)), unit);
  return {extent, step, ceilDiv(extent, step)};
}

Span Partition::operator[](Size piece) const {
  if (count.is(1))
    return {graph::constantSize(extent.getContext(), 0), extent};
  // With the common factor outside, loops see when they need no remainder.
  Size unit = step.asConstant() && !step.is(0)
                  ? commonDivisor(extent, step)
                  : graph::constantSize(step.getContext(), 1);
  Size first = piece * step;
  return {first,
          unit * minOf(floorDiv(step, unit), floorDiv(extent - first, unit))};
}

namespace {
/// How the blocks of a grid are cut into strips, and those joined into tasks.
struct Tasks {
  Tasks(KernelEmitter &emitter, const BlockGrid &grid)
      : shape(grid.batchShape) {
    shape.append({grid.rows.count, grid.columns.count});
    blocks = graph::product(emitter.b.getContext(), shape);
    strips = ceilDiv(grid.rows.step, grid.stripTiles * emitter.target.tileRows);
    Size stripWork = floorDiv(grid.rows.step, strips) * grid.rowWork;
    perTask = ceilDiv(emitter.indices.constant(kTaskWork), maxOf(stripWork, 1));
  }

  Shape shape;
  Size blocks, strips, perTask;
};
} // namespace

Size countTasks(KernelEmitter &emitter, const BlockGrid &grid) {
  Tasks cut(emitter, grid);
  return ceilDiv(cut.blocks * cut.strips, cut.perTask);
}

void forEachBlock(
    KernelEmitter &emitter, const BlockGrid &grid,
    function_ref<void(ArrayRef<Size> batch, Span rows, Span columns)> body) {
  forEachBlock(emitter, grid, emitter.declareTasks(countTasks(emitter, grid)),
               body);
}

void forEachBlock(
    KernelEmitter &emitter, const BlockGrid &grid, Span tasks,
    function_ref<void(ArrayRef<Size> batch, Span rows, Span columns)> body) {
  Indices &indices = emitter.indices;
  int64_t tileRows = emitter.target.tileRows;
  auto [shape, blocks, strips, perTask] = Tasks(emitter, grid);
  Size total = blocks * strips;
  Size begin = indices.named(tasks.first * perTask, total);
  Size end = indices.named(minOf((tasks.first + tasks.count) * perTask, total),
                           total + 1);
  strips = indices.named(strips, total + 1);
  Size firstBlock = floorDiv(begin, strips);
  indices.forEach(ceilDiv(end, strips) - firstBlock, [&](Size i) {
    Size block = indices.named(firstBlock + i, blocks);
    Index place = delinearize(block, shape);
    for (auto [position, extent] : llvm::zip_equal(place, shape))
      position = indices.named(position, extent);
    Span columns = grid.columns[place.pop_back_val()];
    Span rows = grid.rows[place.pop_back_val()];
    if (!strips.is(1)) {
      auto rowAt = [&](Size strip) {
        Size within = minOf(maxOf(strip - block * strips, 0), strips);
        Size tile = floorDiv(within * ceilDiv(rows.count, tileRows), strips);
        return minOf(tile * tileRows, rows.count);
      };
      rows = {rows.first + rowAt(begin), rowAt(end) - rowAt(begin)};
    }
    body(place,
         {indices.named(rows.first, grid.rows.extent),
          indices.named(rows.count, grid.rows.step + 1)},
         columns);
  });
}

static Size strideOf(KernelEmitter &emitter, const Matrix &matrix,
                     bool betweenRows) {
  Size row = indexSize("row", matrix.rows);
  Size column = indexSize("column", matrix.columns);
  std::optional<Address> address =
      emitter.addressOf(matrix.tensor, matrix.indexOf(row, column));
  if (!address)
    return {};
  auto form = linearIn(emitter.indices.expand(address->offset),
                       betweenRows ? row : column);
  return form ? form->slope : Size();
}

Size Matrix::columnStride(KernelEmitter &emitter) const {
  return strideOf(emitter, *this, /*betweenRows=*/false);
}

Size Matrix::rowStride(KernelEmitter &emitter) const {
  return strideOf(emitter, *this, /*betweenRows=*/true);
}

/// Transposes a square of vectors, by interleaving its halves repeatedly.
static void transpose(ImplicitLocOpBuilder &b, SmallVector<Value> &vectors) {
  int64_t lanes = vectors.size(), half = lanes / 2;
  for (int64_t round = 1; round < lanes; round *= 2) {
    SmallVector<Value> interleaved;
    for (int64_t i = 0; i < lanes; ++i) {
      SmallVector<int64_t> mask;
      for (int64_t lane = 0; lane < lanes; ++lane)
        mask.push_back(i % 2 * half + lane / 2 + lane % 2 * lanes);
      interleaved.push_back(vector::ShuffleOp::create(
          b, vectors[i / 2], vectors[i / 2 + half], mask));
    }
    vectors = interleaved;
  }
}

/// Packs a matrix whose columns are contiguous. The last column is the padding.
static void packByColumns(KernelEmitter &emitter, const Matrix &matrix,
                          const MemoryBlock &block, Size width) {
  Indices &indices = emitter.indices;
  int64_t laneCount = emitter.target.lanes;
  indices.forEach(ceilDiv(width, laneCount), [&](Size square) {
    Size firstColumn = square * laneCount;
    indices.forEach(ceilDiv(matrix.rows, laneCount), [&](Size rowVector) {
      Size firstRow = rowVector * laneCount;
      Lanes lanes =
          indices.lanesFrom(firstRow, matrix.rows,
                            /*masked=*/!mod(matrix.rows, laneCount).is(0));
      SmallVector<Value> vectors;
      for (int64_t i = 0; i < laneCount; ++i) {
        Size column = indices.assumeBelow(
            minOf(firstColumn + i, matrix.columns - 1), matrix.columns);
        vectors.push_back(emitter.elements(
            matrix.tensor, matrix.indexOf(lanes.position, column), lanes));
      }
      transpose(emitter.b, vectors);
      for (auto [i, vector] : llvm::enumerate(vectors))
        block.store(emitter, vector, firstRow + i, firstColumn);
    });
  });
}

/// Packs the part of `row` that has `shape`, and starts at column `first`.
static void packRun(KernelEmitter &emitter, const Matrix &matrix,
                    const MemoryBlock &block, Size row, Size first,
                    ArrayRef<Size> shape) {
  Indices &indices = emitter.indices;
  Size extent = shape.front();
  if (shape.size() > 1) {
    Size step = graph::product(extent.getContext(), shape.drop_front());
    indices.forEach(extent, [&](Size i) {
      packRun(emitter, matrix, block, row, first + i * step,
              shape.drop_front());
    });
    return;
  }

  auto copy = [&](Size column, const Lanes &lanes) {
    Value value =
        emitter.element(matrix.tensor, matrix.indexOf(row, column), lanes);
    if (lanes.mask)
      value = emitSelect(emitter.b, lanes.mask, value,
                         number(emitter.b, value.getType(), 0));
    emitter.store(value, block.address(row, column), block.elementType,
                  {lanes.position, /*mask=*/{}});
  };
  if (std::optional<int64_t> count = extent.asConstant();
      count && *count < kShortestVector) {
    for (int64_t i = 0; i < *count; ++i)
      copy(first + i, {});
    return;
  }
  indices.forEachVector(
      indices.constant(0), extent, extent,
      [&](const Lanes &lanes) { copy(first + lanes.position, lanes); });
}

static void packByRows(KernelEmitter &emitter, const Matrix &matrix,
                       const MemoryBlock &block, Size width) {
  Indices &indices = emitter.indices;
  int64_t lanes = emitter.target.lanes;
  // Stale padding might hold subnormals, which are slow.
  Value zeros = number(emitter.b, VectorType::get(lanes, block.elementType), 0);
  Size filled = floorDiv(matrix.columns, lanes);
  indices.forEach(matrix.rows, [&](Size row) {
    indices.forEach(ceilDiv(width, lanes) - filled, [&](Size i) {
      block.store(emitter, zeros, row, (filled + i) * lanes);
    });
    packRun(emitter, matrix, block, row, indices.constant(0),
            matrix.columnShape);
  });
}

void pack(KernelEmitter &emitter, const Matrix &matrix,
          const MemoryBlock &block, Size width) {
  Size one = emitter.indices.constant(1);
  if (matrix.rowStride(emitter) == one && matrix.columnStride(emitter) != one)
    packByColumns(emitter, matrix, block, width);
  else
    packByRows(emitter, matrix, block, width);
}

} // namespace raddle::codegen
