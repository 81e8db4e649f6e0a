// Reads images at points that are data.

#ifndef RADDLE_FRONTEND_COMMON_GRIDSAMPLING_H
#define RADDLE_FRONTEND_COMMON_GRIDSAMPLING_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

// Both are in the order of PyTorch's codes.
enum class GridMode : uint8_t { Linear, Nearest, Cubic };
enum class GridPadding : uint8_t { Zeros, Border, Reflection };

/// `input` is (batch, channel, space...). `grid` is (batch, point..., axis):
/// for each spatial dimension from the last, a coordinate from -1 to 1.
Value sampleGrid(ModelBuilder &b, Value input, Value grid, GridMode mode,
                 GridPadding padding, bool alignsCorners);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_GRIDSAMPLING_H
