// Cutting matrices into blocks that fit the caches, and copying them there.

#ifndef RADDLE_PASSES_CODEGEN_BLOCKS_H
#define RADDLE_PASSES_CODEGEN_BLOCKS_H

#include "passes/codegen/KernelEmitter.h"

namespace raddle::codegen {

/// A row-major matrix in memory, whose rows are `stride` elements apart.
struct MemoryBlock {
  /// A block in scratch memory. Whole vectors may overrun its last row and its
  /// last column.
  static MemoryBlock allocate(KernelEmitter &emitter, Type elementType,
                              Size rows, Size columns);

  Address address(Size row, Size column) const {
    return {base, row * stride + column};
  }
  Value pointer(KernelEmitter &emitter, Size row, Size column) const;
  /// The part of the block from this element on.
  MemoryBlock from(KernelEmitter &emitter, Size row, Size column) const {
    return {pointer(emitter, row, column), elementType, stride};
  }
  /// The vector that starts at this element.
  Value load(KernelEmitter &emitter, Size row, Size column) const;
  void store(KernelEmitter &emitter, Value vector, Size row, Size column) const;
  /// Sets the first `rows` and `columns` to `value`.
  void fill(KernelEmitter &emitter, double value, Size rows,
            Size columns) const;

  Value base;
  Type elementType;
  Size stride;
};

/// A dimension of `extent`, cut into pieces of `step`. The last may be shorter.
struct Partition {
  /// Pieces of about equal length: a multiple of `unit`, as is their `limit`.
  static Partition even(Size extent, int64_t limit, int64_t unit);

  Size extent, step, count;

  Partition(Size extent, Size step, Size count)
      : extent(extent), step(step), count(count) {}
  Partition(Size extent, int64_t step);

  Span operator[](Size piece) const;
};

inline Size roundUp(Size size, int64_t unit) {
  return ceilDiv(size, unit) * unit;
}

/// The result of a kernel, as a batch of matrices that are cut into blocks.
struct BlockGrid {
  ArrayRef<Size> batchShape;
  Partition rows, columns;
  /// The multiplications in one row of a block.
  Size rowWork;
  /// The tiles in a strip, which is the least of a block that a task takes.
  int64_t stripTiles = 8;
};

/// Declares the kernel's tasks, and runs `body` on the blocks of one call.
///
/// A task is a few rows of a block, so that many threads find work. The tasks
/// of one call are joined again, so that a few threads get whole blocks.
void forEachBlock(
    KernelEmitter &emitter, const BlockGrid &grid,
    function_ref<void(ArrayRef<Size> batch, Span rows, Span columns)> body);

/// The same in two steps, for a kernel that declares its tasks itself.
Size countTasks(KernelEmitter &emitter, const BlockGrid &grid);
void forEachBlock(
    KernelEmitter &emitter, const BlockGrid &grid, Span tasks,
    function_ref<void(ArrayRef<Size> batch, Span rows, Span columns)> body);

/// A tensor of a kernel, seen as a matrix.
struct Matrix {
  /// How far apart in memory the elements of a row or of a column are: null
  /// unless the tensor is a view of an argument, with one such distance.
  Size columnStride(KernelEmitter &emitter) const;
  Size rowStride(KernelEmitter &emitter) const;

  Value tensor;
  Size rows, columns;
  /// Where each element of the matrix is in the tensor.
  std::function<Index(Size row, Size column)> indexOf;
  /// The dimensions that were flattened into the columns, if that is known.
  /// Looping over each saves dividing by them.
  Shape columnShape = {columns};
};

/// Copies `matrix` to `block`, and makes the rows `width` long by adding
/// columns that are harmless to compute with.
void pack(KernelEmitter &emitter, const Matrix &matrix,
          const MemoryBlock &block, Size width);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_BLOCKS_H
