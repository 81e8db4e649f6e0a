// Matrix products by a block of CUDA threads, one square tile at a time.

#ifndef RADDLE_PASSES_CODEGEN_SHAREDTILES_H
#define RADDLE_PASSES_CODEGEN_SHAREDTILES_H

#include "passes/codegen/KernelEmitter.h"

namespace raddle::codegen {

/// The threads form a square grid that is laid over the tile again and again,
/// and each keeps the elements under it in registers: its *fragment*. All the
/// threads must call every method that uses shared memory.
class SharedTiles {
public:
  static constexpr int64_t kSide = 64;
  static constexpr int64_t kThreadsOnSide = 16;
  static constexpr int64_t kFragmentSide = kSide / kThreadsOnSide;
  static constexpr int64_t kFragmentSize = kFragmentSide * kFragmentSide;

  /// Row-major.
  using Fragment = SmallVector<Value, kFragmentSize>;

  /// Part of a matrix, which counts as zero from `rows` or `columns` on.
  struct Operand {
    Size rows, columns;
    /// A scalar of the register type.
    std::function<Value(Size row, Size column)> element;
    /// Whether a column's elements are the neighbours in memory.
    bool isColumnMajor = false;

    Operand transposed() const;
  };

  /// Call it before `forEachTask`. Sums have the register type of
  /// `elementType`.
  SharedTiles(KernelEmitter &emitter, Type elementType);

  /// The rows and columns of `tensor` from `firstRow` and `firstColumn` on, in
  /// a matrix of `rows` by `columns` that `indexOf` maps into it.
  Operand part(Value tensor, Size firstRow, Size rows, Size firstColumn,
               Size columns,
               const std::function<Index(Size row, Size column)> &indexOf);
  /// The fragment of `operand`, with `otherwise` past its ends.
  Fragment fragmentOf(const Operand &operand, Value otherwise);
  /// `sums + lhs x rhs`, over all of the columns of `lhs` in order.
  Fragment multiply(const Operand &lhs, const Operand &rhs, ValueRange sums);
  /// Combines `values` with those of the other threads in this row of the grid.
  Value reduceRow(graph::BinaryKind kind, ValueRange values);
  Team team() const { return {kThreadsOnSide * kThreadsOnSide, thread}; }

  /// Puts the fragments together, in place of the last tile that was shared.
  Operand share(ValueRange fragment, Size rows, Size columns);
  /// Runs `body` on each place of this thread's fragment that lies in the first
  /// `rows` and `columns`, of which there is at least one.
  void forEachOwnElement(
      Size rows, Size columns,
      function_ref<void(int64_t place, Size row, Size column)> body);
  /// Stores the kernel's results, given the fragments of `anchor` from
  /// `firstRow` and `firstColumn` on.
  void storeResults(Value anchor, ValueRange fragment, Size firstRow, Size rows,
                    Size firstColumn,
                    function_ref<Index(Size row)> leadingIndexOf);

private:
  Value elementOr(const Operand &operand, Size row, Size column,
                  Value otherwise);
  /// Copies `rows` by `columns` of `operand` to `to`, whose rows are `pitch`
  /// apart.
  void stage(const Operand &operand, Size firstRow, int64_t rows,
             Size firstColumn, int64_t columns, Value to, int64_t pitch);
  Size rowOf(int64_t i) const {
    return floorDiv(thread, kThreadsOnSide) + i * kThreadsOnSide;
  }
  Size columnOf(int64_t j) const {
    return mod(thread, kThreadsOnSide) + j * kThreadsOnSide;
  }

  KernelEmitter &emitter;
  Type type;
  /// How much of the summed dimension is staged at a time.
  int64_t depth;
  Size thread;
  Value lhsStage, rhsStage, tile;
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_SHAREDTILES_H
