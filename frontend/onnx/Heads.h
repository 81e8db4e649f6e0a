// What the standard's attention operators share with ONNX Runtime's.

#ifndef RADDLE_FRONTEND_ONNX_HEADS_H
#define RADDLE_FRONTEND_ONNX_HEADS_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

/// (batch, head, position, feature), from that or from (batch, position,
/// hidden).
Value withHeads(ModelBuilder &b, Value tensor, int64_t heads);
/// Undoes `withHeads`, if `model` has rank 3.
Value inLayoutOf(ModelBuilder &b, Value model, Value tensor);

/// Rotates the first `width` features of each head. `cos` and `sin` are (batch,
/// position, angle), with an angle for each pair: of neighbours if it
/// `interleaves`, and otherwise of a feature in each half.
Value rotateHeads(ModelBuilder &b, Value heads, Value cos, Value sin,
                  Size width, bool interleaves);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_HEADS_H
