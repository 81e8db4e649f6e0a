// Finds the elements of small tensors that depend on shapes and constants
// alone.

#ifndef RADDLE_FRONTEND_ONNX_SHAPEEVALUATOR_H
#define RADDLE_FRONTEND_ONNX_SHAPEEVALUATOR_H

#include "frontend/common/ModelBuilder.h"
#include "frontend/onnx/KnownNumber.h"

namespace raddle::frontend {

/// ONNX computes shapes with tensors. Those are imported like any others, and
/// evaluated here when an operator needs them as sizes.
class ShapeEvaluator {
public:
  explicit ShapeEvaluator(ModelBuilder &b) : b(b) {}

  /// The elements in row-major order, if they are known whole numbers.
  std::optional<Shape> sizes(Value tensor);
  /// The same with nulls for those that are not, unless the tensor is too large
  /// for a shape.
  std::optional<Shape> partialSizes(Value tensor);
  /// The elements in row-major order, if they are constants.
  std::optional<SmallVector<double>> reals(Value tensor);
  /// A direct spelling of a known integer tensor, or else `tensor` itself.
  Value fold(Value tensor);

private:
  using Elements = std::vector<KnownNumber>;
  std::optional<Elements> evaluate(Value tensor);
  std::optional<Elements> compute(Operation *op);

  ModelBuilder &b;
  DenseMap<Value, std::optional<Elements>> known;
};

/// An `i64` tensor with these elements, as many as `shape` holds.
Value tensorOfSizes(ModelBuilder &b, ArrayRef<Size> elements,
                    ArrayRef<int64_t> shape);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_SHAPEEVALUATOR_H
