// The operands of a matrix product, plain or grouped, and how they lie in
// memory.

#ifndef RADDLE_PASSES_CODEGEN_MATMULOPERANDS_H
#define RADDLE_PASSES_CODEGEN_MATMULOPERANDS_H

#include "passes/codegen/Blocks.h"

namespace raddle::codegen {

/// The most of the left side's depth that is packed at once.
constexpr int64_t kSlabDepth = 8192;

class MatmulOperands {
public:
  MatmulOperands(KernelEmitter &emitter, Operation *op);

  /// An index of `tensor`, which is the left side or the result.
  Index indexInRow(Value tensor, ArrayRef<Size> batch, Size row,
                   Size column) const;
  Index rhsIndex(ArrayRef<Size> batch, Size k, Size column) const;
  Matrix lhsMatrix(ArrayRef<Size> batch, Span rowSpan, Span depthSpan) const;
  /// The parts of `summedDepth` that are packed at once. A window's stays
  /// whole.
  Partition slabsOf(Size summedDepth) const;

  KernelEmitter &emitter;
  Indices &indices;
  Operation *op;
  Value lhs, rhs, result;
  /// The type of the sums, and of all packed elements.
  Type type;
  int64_t rhsElementBytes;
  Size zero;
  /// The dimensions of the left side that the right side lacks are all rows.
  ArrayRef<Size> batchShape, rowShape;
  Size rows, depth, columns;

  /// As `Matrix` gives them.
  Size lhsRowStride, rhsRowStride, rhsColumnStride;
  /// Whether a side can be used where it lies, or must be packed.
  bool readsLhs = false, readsRhs = false;

private:
  bool isInPanels(ArrayRef<Size> batch);
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_MATMULOPERANDS_H
