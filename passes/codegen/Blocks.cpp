// Cutting matrices into blocks that fit the caches, and copying them there.

#include "passes/codegen/Blocks.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle::codegen {

/// Fewer multiplications than this take less time than handing them to a
/// thread.
constexpr int64_t kTaskWork = 1 << 18;

Block Block::allocate(KernelEmitter &emitter, Type elementType, Size rows,
                      Size columns) {
  int64_t lanes = emitter.target.lanes;
  // The extra vector also keeps rows out of each other's cache sets.
  Size stride = roundUp(columns, lanes) + lanes;
  int64_t elementBytes = storageType(elementType).getIntOrFloatBitWidth() / 8;
  Size bytes = roundUp(rows, lanes) * stride * elementBytes;
  return {emitter.allocateScratch(bytes), elementType, stride};
}

Value Block::pointer(KernelEmitter &emitter, Size row, Size column) const {
  return advance(emitter.b, base, elementType,
                 emitter.indices.materialize(address(row, column).offset));
}

Value Block::load(KernelEmitter &emitter, Size row, Size column) const {
  return loadVector(emitter.b, pointer(emitter, row, column), elementType,
                    emitter.target.lanes);
}

void Block::store(KernelEmitter &emitter, Value vector, Size row,
                  Size column) const {
  storeVector(emitter.b, vector, pointer(emitter, row, column), elementType);
}

void Block::fill(KernelEmitter &emitter, double value, Size rows,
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
  // With the common factor outside, loops see when they need no remainder.
  Size unit = step.asConstant() && !step.is(0)
                  ? commonDivisor(extent, step)
                  : graph::constantSize(step.getContext(), 1);
  Size first = piece * step;
  return {first,
          unit * minOf(floorDiv(step, unit), floorDiv(extent - first, unit))};
}

void forEachCell(KernelEmitter &emitter, ArrayRef<Size> grid, Size work,
                 function_ref<void(Index cell)> body) {
  Indices &indices = emitter.indices;
  Size cells = graph::product(work.getContext(), grid);
  Size perTask = ceilDiv(indices.constant(kTaskWork), maxOf(work, 1));
  Partition tasks(cells, perTask, ceilDiv(cells, perTask));
  emitter.forEachTask({tasks.count}, [&](Index task) {
    Span span = tasks[task[0]];
    indices.forEach(span.count, [&](Size i) {
      Index cell =
          delinearize(indices.assumeBelow(span.first + i, cells), grid);
      for (auto [position, extent] : llvm::zip_equal(cell, grid))
        if (!position.asConstant())
          position = indices.bind(indices.materialize(position), extent);
      body(cell);
    });
  });
}

void when(KernelEmitter &emitter, Value condition, function_ref<void()> body) {
  branch(emitter.b, condition, {}, [&] {
    body();
    return SmallVector<Value>();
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
  auto form = linearIn(address->offset, betweenRows ? row : column);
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
                          const Block &block, Size width) {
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

/// The padding is zeros: stale memory might hold subnormals, which are slow.
static void packByRows(KernelEmitter &emitter, const Matrix &matrix,
                       const Block &block, Size width, Size run) {
  Indices &indices = emitter.indices;
  int64_t laneCount = emitter.target.lanes;
  Value zeros =
      number(emitter.b, VectorType::get(laneCount, block.elementType), 0);
  Size runs = run ? floorDiv(matrix.columns, run) : indices.constant(1);
  if (!run)
    run = matrix.columns;

  indices.forEach(matrix.rows, [&](Size row) {
    indices.forEach(runs, [&](Size i) {
      indices.forEachVector(
          indices.constant(0), run, run, [&](const Lanes &lanes) {
            Size column = i * run + lanes.position;
            Value vector = emitter.elements(matrix.tensor,
                                            matrix.indexOf(row, column), lanes);
            if (lanes.mask)
              vector = emitSelect(emitter.b, lanes.mask, vector, zeros);
            emitter.store(vector, block.address(row, column), block.elementType,
                          {lanes.position, /*mask=*/{}});
          });
    });
    Size filled = ceilDiv(matrix.columns, laneCount);
    indices.forEach(ceilDiv(width, laneCount) - filled, [&](Size i) {
      block.store(emitter, zeros, row, (filled + i) * laneCount);
    });
  });
}

void pack(KernelEmitter &emitter, const Matrix &matrix, const Block &block,
          Size width, Size run) {
  Size one = emitter.indices.constant(1);
  if (matrix.rowStride(emitter) == one && matrix.columnStride(emitter) != one)
    packByColumns(emitter, matrix, block, width);
  else
    packByRows(emitter, matrix, block, width, run);
}

} // namespace raddle::codegen
