// Splits tensors into heads, and rotates those.

#include "frontend/onnx/Heads.h"

#include "frontend/common/Complex.h"
#include "frontend/common/Slicing.h"

using namespace raddle::graph;

namespace raddle::frontend {

Value withHeads(ModelBuilder &b, Value tensor, int64_t heads) {
  ArrayRef<Size> shape = shapeOf(tensor);
  if (shape.size() == 4)
    return tensor;
  if (shape.size() != 3 || heads < 1)
    throw BuildError("an input of shape " + formatShape(shape) +
                     " must have rank 4, or rank 3 and a number of heads");
  return b.swapDims(b.reshape(tensor, {shape[0], shape[1], b.size(heads),
                                       floorDiv(shape[2], heads)}),
                    1, 2);
}

Value inLayoutOf(ModelBuilder &b, Value model, Value tensor) {
  if (typeOf(model).getRank() == 4)
    return tensor;
  ArrayRef<Size> shape = shapeOf(tensor);
  return b.reshape(b.swapDims(tensor, 1, 2),
                   {shape[0], shape[2], shape[1] * shape[3]});
}

Value rotateHeads(ModelBuilder &b, Value heads, Value cos, Value sin,
                  Size width, bool interleaves) {
  if (!isa<FloatType>(elementTypeOf(heads)))
    throw BuildError("the input must hold floats");
  Value front = clampedSlice(b, heads, 3, {}, width), rotated;
  Size half = floorDiv(width, 2);
  Complex turns = Complex{cos, sin}.map([&](Value table) {
    return b.cast(b.unsqueeze(clampedSlice(b, table, 2, {}, half), 1),
                  elementTypeOf(heads));
  });
  if (interleaves) {
    Shape pairs(shapeOf(front).drop_back());
    pairs.append({half, b.size(2)});
    Complex z = multiply(b, splitPairs(b, b.reshape(front, pairs)), turns);
    rotated = b.reshape(joinPairs(b, z), shapeOf(front));
  } else {
    turns = turns.map([&](Value table) {
      return b.broadcast(b.concat({table, table}, 3), shapeOf(front));
    });
    rotated = RotaryOp::create(b, front, turns.real, turns.imaginary);
  }
  return b.concat({rotated, clampedSlice(b, heads, 3, width, {})}, 3);
}

} // namespace raddle::frontend
