// One block of the result of a matrix product, on a CPU.
//
// It adds up products over slices of the depth in scratch memory, and then runs
// the rest of the kernel on the sums. The slices are the same for all sizes,
// which fixes the order of additions.

#ifndef RADDLE_PASSES_CODEGEN_MATMULBLOCK_H
#define RADDLE_PASSES_CODEGEN_MATMULBLOCK_H

#include "passes/codegen/BlockProduct.h"
#include "passes/codegen/MatmulOperands.h"

namespace raddle::codegen {

constexpr int64_t kBlockColumns = 64;

class MatmulBlock : MatmulOperands {
public:
  struct Tiling {
    /// Of the largest block.
    Size rows, columns;
    /// `rows` is never more than this.
    int64_t mostRows;
    int64_t panelWidth;
    /// The rows are so few that the right side is read from end to end.
    bool streams;
  };

  /// Allocates the scratch memory that all the blocks of a call share.
  MatmulBlock(const MatmulOperands &operands, const Tiling &tiling);

  /// Has the next blocks sum over this part of the depth, and not all of it.
  void sumOver(Span part) { summed = part; }
  /// The sums are zeros if `exists` is given, and false.
  void emit(ArrayRef<Size> batch, Value exists, Span rowSpan, Span columnSpan);

private:
  int64_t sheetWidth() const;
  Span slabAt(Size slab);
  void packLhs(ArrayRef<Size> batch, Span rowSpan, Size slab);
  Value pointerTo(Value tensor, ArrayRef<Size> index);
  bool accumulates() const;
  void multiply(ArrayRef<Size> batch, Span rowSpan, Span columnSpan);
  Size lhsStride() const;
  void emitProduct(const BlockProduct &product);
  void multiplyInPlace(BlockProduct product, ArrayRef<Size> batch,
                       Span depthSpan, Span panelSpan, Value next);
  void multiplyPacked(BlockProduct product, ArrayRef<Size> batch,
                      Span depthSpan, Span sheetSpan, Value next);
  std::optional<Runs> runsOfSheet(Value first) const;
  void streamRhs(BlockProduct &product, Span depthSpan);
  Value upcoming(ArrayRef<Size> batch, Span depthSpan, Span sheetSpan,
                 Span columnSpan);
  void finish(ArrayRef<Size> batch, Span rowSpan, Span columnSpan);

  int64_t mostRows, panelWidth, sliceDepth;
  bool streams;
  Span summed;
  MemoryBlock sums;
  /// Empty unless slices are taken in passes.
  std::optional<MemoryBlock> carry;
  /// Empty for a side that is read in place.
  std::optional<MemoryBlock> packedLhs, packedRhs;
  /// Points to a number that tells which rows `packedLhs` holds.
  Value packedLhsNumber;
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_MATMULBLOCK_H
