// Slices, reshapes and padding, by the rules that Python and ONNX share.

#ifndef RADDLE_FRONTEND_COMMON_SLICING_H
#define RADDLE_FRONTEND_COMMON_SLICING_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

/// `dim` may count from the end. A tensor that lacks it is refused.
Size extentOf(Value input, int64_t dim);

/// `input[start:end:step]` along `dim`. A bound may be null (open), negative
/// (from the end) or far out of range (clamped). The sign of a symbolic bound
/// that could have either is guarded to be the example's.
Value clampedSlice(ModelBuilder &b, Value input, int64_t dim, Size start,
                   Size end, int64_t step = 1);

/// `input[index]` along `dim`, which disappears. `index` may be negative,
/// and is guarded to be in range.
Value selectIndex(ModelBuilder &b, Value input, int64_t dim, Size index);

/// As a vector.
Value flatten(ModelBuilder &b, Value input);
/// Merges the dimensions from `firstDim` on into one.
Value flattenFrom(ModelBuilder &b, Value input, size_t firstDim);

/// Reshapes; one extent may be -1, and then takes up the remaining elements.
Value reshapeInferring(ModelBuilder &b, Value input, ArrayRef<Size> shape);

enum class PadMode { Constant, Reflect, Edge, Wrap };

/// Pads `dim`, or crops it where an amount is negative. `fill` is a scalar,
/// which only `PadMode::Constant` reads.
Value padDim(ModelBuilder &b, Value input, int64_t dim, Size low, Size high,
             PadMode mode, Value fill = {});

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_SLICING_H
