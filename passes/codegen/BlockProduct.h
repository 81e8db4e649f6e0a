// The product of two blocks, a tile of registers at a time.

#ifndef RADDLE_PASSES_CODEGEN_BLOCKPRODUCT_H
#define RADDLE_PASSES_CODEGEN_BLOCKPRODUCT_H

#include "passes/codegen/Blocks.h"

namespace raddle::codegen {

/// Runs of bytes that are evenly spaced in memory.
struct Runs {
  Value first;
  Size count, strideBytes;
  int64_t sizeBytes;
};

/// For so few rows that memory bounds the product: each line of the upcoming
/// blocks is fetched, and they go on `gapBytes` further from `endBytes` on.
struct Stream {
  Size endBytes, gapBytes;
};

/// Where a product that is cut along its depth keeps its unfinished sums, so
/// that the cuts change no bit. The flags are 0 or 1.
struct Carry {
  MemoryBlock block;
  /// It starts from `block`; and it ends there, and leaves `sums` alone.
  Size resumes, pauses;
};

/// `sums[rows, width] (+)= lhs[rows, depth] * rhs[depth, width]`. An element's
/// terms are added from first to last, whichever tile it falls in.
struct BlockProduct {
  Size rows, depth;
  /// Whole vectors, and at most `Target::tileColumns`.
  int64_t width;
  /// Points to a row of the left side, which has the element type of `sums`.
  function_ref<Value(Size row)> lhsRow;
  /// How far apart the elements of such a row are, unless they are neighbours.
  Size lhsStep = {};
  /// Blocks of equal width, side by side.
  SmallVector<MemoryBlock, 1> rhs;
  MemoryBlock sums;
  /// Whether the product is added to what `sums` holds.
  bool accumulates;
  /// None, or for each of `rhs` a block like it to bring into the cache
  /// meanwhile.
  SmallVector<Value, 1> upcoming = {};
  /// Other memory to bring there, which the processor would not foresee.
  SmallVector<Runs, 2> scattered = {};
  /// If set, a tile fetches the rows of the left side that are this many
  /// elements past its own.
  Size lhsAhead = {};
  std::optional<Stream> stream = {};
  std::optional<Carry> carry = {};
};

void emitBlockProduct(KernelEmitter &emitter, const BlockProduct &product);
/// The same, through a function that kernels share. The rows of the left side
/// are `lhsStride` apart, it has no `lhsStep`, and the strides of the right
/// side are constants.
void callBlockProduct(KernelEmitter &emitter, BlockProduct product,
                      Size lhsStride);

/// Calls `body` on products of at most `passDepth` that together are `product`,
/// through `carry`, a block like its sums.
void forEachPass(KernelEmitter &emitter, const BlockProduct &product,
                 int64_t passDepth, const MemoryBlock &carry,
                 function_ref<void(const BlockProduct &)> body);

/// The rows in a tile of a product of `width` that has a `Stream`.
int64_t streamingTileRows(const Target &target, int64_t width);

/// The width of the products that cover `columns` with the least waste.
int64_t productWidth(const Target &target, Size columns);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_BLOCKPRODUCT_H
