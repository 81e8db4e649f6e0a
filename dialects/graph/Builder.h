// Builds graph operations with NumPy's conveniences, for front ends and passes.

#ifndef RADDLE_DIALECTS_GRAPH_BUILDER_H
#define RADDLE_DIALECTS_GRAPH_BUILDER_H

#include "dialects/graph/Ops.h"

#include "mlir/IR/Builders.h"

namespace raddle::graph {

struct ConvOptions {
  SmallVector<int64_t> strides, dilations, padLow, padHigh;
  int64_t groups = 1;
};

/// Every method checks its operands and throws `BuildError` if they do not fit.
/// Operands broadcast as in NumPy but never convert, a negative `dim` counts
/// from the end, and an operation that would change nothing is not built.
/// Results are unsharded.
class Builder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  virtual ~Builder() = default;

  /// Makes two sizes equal, or throws. A pass needs them equal already; a front
  /// end may unify symbols instead, which changes the types of built values.
  virtual void requireEqual(Size lhs, Size rhs);
  /// Throws `message` if `size >= 0` cannot hold. A front end also guards it.
  virtual void requireNonNegative(Size size, const Twine &message);
  /// `size` after all the unifications so far.
  virtual Size resolve(Size size) { return size; }

  Size size(int64_t value) { return constantSize(getContext(), value); }
  /// The dimension that `dim` names among `rank`, from 0.
  static int64_t normalizeDim(int64_t dim, int64_t rank);

  // Sources.
  Value splat(TypedAttr value, ArrayRef<Size> shape = {});
  /// Converts `value` to `elementType` as `graph.cast` would.
  Value splat(double value, Type elementType, ArrayRef<Size> shape = {});
  Value splatInteger(int64_t value, Type elementType,
                     ArrayRef<Size> shape = {});
  /// A splat with the shape and the element type of `model`.
  Value splatLike(Value model, double value);
  Value constant(DenseElementsAttr value);
  Value iota(Size extent);
  /// Each element's index along `dim`.
  Value iota(ArrayRef<Size> shape, int64_t dim);
  Value sizeValue(Size size);

  // Elementwise operations.
  Value unary(UnaryKind kind, Value input);
  Value binary(BinaryKind kind, Value lhs, Value rhs);
  Value add(Value lhs, Value rhs) { return binary(BinaryKind::Add, lhs, rhs); }
  Value sub(Value lhs, Value rhs) { return binary(BinaryKind::Sub, lhs, rhs); }
  Value mul(Value lhs, Value rhs) { return binary(BinaryKind::Mul, lhs, rhs); }
  Value div(Value lhs, Value rhs) { return binary(BinaryKind::Div, lhs, rhs); }
  Value add(Value lhs, double rhs) { return add(lhs, splatLike(lhs, rhs)); }
  Value mul(Value lhs, double rhs) { return mul(lhs, splatLike(lhs, rhs)); }
  Value compare(Predicate predicate, Value lhs, Value rhs);
  Value select(Value condition, Value onTrue, Value onFalse);
  Value cast(Value input, Type elementType);
  /// Converts half-precision floats to f32, and leaves the rest.
  Value widen(Value input);

  // Views.
  Value reshape(Value input, ArrayRef<Size> shape);
  Value unsqueeze(Value input, int64_t dim);
  Value squeeze(Value input, int64_t dim);
  Value transpose(Value input, ArrayRef<int64_t> permutation);
  Value swapDims(Value input, int64_t first, int64_t second);
  Value moveDim(Value input, int64_t from, int64_t to);
  /// May add leading dimensions.
  Value broadcast(Value input, ArrayRef<Size> shape);
  /// Broadcasts all of `tensors`, in place, to their common shape.
  void broadcastTogether(MutableArrayRef<Value> tensors);
  /// The caller keeps the slice in bounds.
  Value slice(Value input, int64_t dim, Size start, Size extent,
              int64_t step = 1);
  /// As many windows of `width` elements as fit.
  Value windows(Value input, int64_t dim, Size width, int64_t stride,
                int64_t dilation);
  Value concat(ArrayRef<Value> inputs, int64_t dim);
  /// `low` and `high` must not be negative; `fill` is a scalar.
  Value pad(Value input, int64_t dim, Size low, Size high, Value fill);

  // Indexing. Indices of any integer type are broadcast together.
  Value gather(Value source, ArrayRef<Value> indices, int64_t dim, bool wraps);
  Value scatter(Value source, ArrayRef<Value> indices, int64_t dim,
                Value updates, bool accumulates);

  // Reductions. The reduced dimensions stay, with extent 1.
  Value reduce(ReduceKind kind, Value input, ArrayRef<int64_t> dims);
  Value mean(Value input, ArrayRef<int64_t> dims);
  Value cumsum(Value input, int64_t dim);
  /// NumPy's `matmul`: vectors are allowed, and batch dimensions broadcast.
  Value matmul(Value lhs, Value rhs);

  // Composites, all on floats.
  Value activation(ActivationKind kind, Value input);
  Value softmax(Value input, int64_t dim);
  Value norm(Value input, double epsilon, bool centered);
  /// In the layout of `graph.attention`. `bias` broadcasts, and may be null.
  Value attention(Value query, Value key, Value value, Value bias, double scale,
                  bool zeroesMaskedRows);
  Value conv(Value input, Value filter, const ConvOptions &options);

private:
  Size windowCount(Size extent, Size width, int64_t stride, int64_t dilation);
  Shape resolveAll(ArrayRef<Size> shape);
  Shape commonShape(ArrayRef<Size> lhs, ArrayRef<Size> rhs);
  SmallVector<Value> prepareIndices(Value source, ArrayRef<Value> indices,
                                    int64_t dim);
};

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_BUILDER_H
