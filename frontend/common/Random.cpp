// Dropout and other random tensors, from a counter-based generator.

#include "frontend/common/Layers.h"

#include "dialects/graph/TrainingOps.h"

#include "llvm/Support/FormatVariadic.h"

#include <numbers>

namespace raddle::frontend {
using namespace graph;

Value uniformRandom(ModelBuilder &b, ArrayRef<Size> shape) {
  Value index = b.splatInteger(0, b.getI64Type(), shape);
  for (auto [dim, extent] : llvm::enumerate(shape))
    index = b.add(b.mul(index, b.sizeValue(extent)), b.iota(shape, dim));
  return RandomOp::create(b, b.broadcast(b.newRandomKey(), shape), index);
}

/// By Box and Muller's method.
Value normalRandom(ModelBuilder &b, ArrayRef<Size> shape) {
  Value share = b.unary(UnaryKind::Neg, uniformRandom(b, shape));
  Value radius =
      b.unary(UnaryKind::Sqrt, b.mul(b.unary(UnaryKind::Log1p, share), -2));
  Value angle = b.mul(uniformRandom(b, shape), 2 * std::numbers::pi);
  return b.mul(radius, b.unary(UnaryKind::Cos, angle));
}

Value bernoulli(ModelBuilder &b, Value probability) {
  Type type = elementTypeOf(probability);
  Value isOne = b.compare(Predicate::Lt, uniformRandom(b, shapeOf(probability)),
                          b.cast(probability, b.getF32Type()));
  return b.select(b.trainingFlag(), b.cast(isOne, type), b.detach(probability));
}

Value dropoutFactor(ModelBuilder &b, ArrayRef<Size> shape, double rate,
                    Type elementType) {
  if (!(rate >= 0 && rate <= 1))
    throw BuildError(llvm::formatv("the rate of dropout cannot be {0}", rate));
  if (!isa<FloatType>(elementType))
    throw BuildError("dropout is defined only on floats");
  Value random = uniformRandom(b, shape);
  Value isKept = b.compare(Predicate::Ge, random, b.splatLike(random, rate));
  Value kept = b.splat(rate == 1 ? 0 : 1 / (1 - rate), elementType);
  return b.select(b.trainingFlag(),
                  b.select(isKept, kept, b.splat(0.0, elementType)),
                  b.splat(1.0, elementType));
}

} // namespace raddle::frontend
