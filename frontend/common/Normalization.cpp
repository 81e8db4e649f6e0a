// Layer, RMS, batch, group and instance normalisation.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"

namespace raddle::frontend {
using namespace graph;

/// Normalises over the dimensions from `firstDim` on, in f32 at least.
static Value normalize(ModelBuilder &b, Value input, int64_t firstDim,
                       double epsilon, bool centered) {
  ArrayRef<Size> shape = shapeOf(input);
  Value rows = flattenFrom(b, b.widen(input), firstDim);
  return b.reshape(b.norm(rows, epsilon, centered), shape);
}

static Value applyAffine(ModelBuilder &b, Value input, Value gain, Value bias,
                         Type resultType) {
  if (gain)
    input = b.mul(input, b.cast(gain, elementTypeOf(input)));
  if (bias)
    input = b.add(input, b.cast(bias, elementTypeOf(input)));
  return b.cast(input, resultType);
}

static Size channelsOf(Value input) {
  if (typeOf(input).getRank() < 2)
    throw BuildError("expected (batch, channel, ...), but the shape is " +
                     formatShape(shapeOf(input)));
  return shapeOf(input)[1];
}

/// Shapes `vector`, which may be null, to broadcast along the channels.
static Value perChannel(ModelBuilder &b, Value vector, Value input) {
  Size channels = channelsOf(input);
  Shape shape(typeOf(input).getRank() - 1, b.size(1));
  shape.front() = channels;
  return vector ? b.reshape(vector, shape) : vector;
}

Value layerNorm(ModelBuilder &b, Value input, int64_t firstDim, Value gain,
                Value bias, double epsilon) {
  firstDim = b.normalizeDim(firstDim, typeOf(input).getRank());
  return applyAffine(b, normalize(b, input, firstDim, epsilon, true), gain,
                     bias, elementTypeOf(input));
}

Value rmsNorm(ModelBuilder &b, Value input, int64_t firstDim, Value gain,
              double epsilon) {
  firstDim = b.normalizeDim(firstDim, typeOf(input).getRank());
  return applyAffine(b, normalize(b, input, firstDim, epsilon, false), gain, {},
                     elementTypeOf(input));
}

Value batchNorm(ModelBuilder &b, Value input, Value mean, Value variance,
                Value gain, Value bias, double epsilon) {
  Value wide = b.widen(input);
  Type type = elementTypeOf(wide);
  // The vectors are combined first, which leaves one multiply-add per element.
  Value scale =
      b.unary(UnaryKind::Rsqrt, b.add(b.cast(variance, type), epsilon));
  scale = applyAffine(b, scale, gain, {}, type);
  Value shift =
      applyAffine(b, b.unary(UnaryKind::Neg, scale), mean, bias, type);
  return applyAffine(b, wide, perChannel(b, scale, input),
                     perChannel(b, shift, input), elementTypeOf(input));
}

MeasuredNorm measuredNorm(ModelBuilder &b, Value input, Value mean,
                          Value variance, Value gain, Value bias,
                          double epsilon, double momentum, bool perInstance) {
  Value x = b.widen(input);
  Type type = elementTypeOf(x);
  Size channels = channelsOf(x), count = b.size(1);
  SmallVector<int64_t> dims;
  for (auto [dim, extent] : llvm::enumerate(shapeOf(x)))
    if (dim > 1 || (dim == 0 && !perInstance)) {
      dims.push_back(dim);
      count = count * extent;
    }
  b.requireNonNegative(count - 2,
                       "a norm in training needs more than one value "
                       "for each channel; use a larger batch");
  auto choose = [&](Value measured, Value running) {
    return b.select(b.trainingFlag(), measured,
                    perChannel(b, b.cast(running, type), x));
  };
  auto blend = [&](Value measured, Value running) {
    Value now = b.reshape(b.mean(b.detach(measured), {0}), {channels});
    return b.cast(
        b.add(b.mul(b.cast(running, type), 1 - momentum), b.mul(now, momentum)),
        elementTypeOf(running));
  };

  Value centre = b.mean(x, dims);
  Value deviation = b.sub(x, choose(centre, mean));
  Value spread = b.mean(b.mul(deviation, deviation), dims);
  Value scale = applyAffine(
      b, b.unary(UnaryKind::Rsqrt, b.add(choose(spread, variance), epsilon)),
      perChannel(b, gain, x), {}, type);
  Value samples = b.cast(b.sizeValue(count), type);
  Value unbiased = b.mul(spread, b.div(samples, b.add(samples, -1)));
  return {applyAffine(b, deviation, scale, perChannel(b, bias, x),
                      elementTypeOf(input)),
          blend(centre, mean), blend(unbiased, variance)};
}

Value groupNorm(ModelBuilder &b, Value input, int64_t groups, Value gain,
                Value bias, double epsilon) {
  Size channels = channelsOf(input);
  if (groups < 1)
    throw BuildError("cannot normalise in " + Twine(groups) + " groups");
  Shape grouped(shapeOf(input));
  grouped[1] = floorDiv(channels, groups);
  grouped.insert(grouped.begin() + 1, b.size(groups));
  Value normal = normalize(b, b.reshape(input, grouped), 2, epsilon, true);
  return applyAffine(b, b.reshape(normal, shapeOf(input)),
                     perChannel(b, gain, input), perChannel(b, bias, input),
                     elementTypeOf(input));
}

Value instanceNorm(ModelBuilder &b, Value input, Value gain, Value bias,
                   double epsilon) {
  gain = perChannel(b, gain, input);
  bias = perChannel(b, bias, input);
  return applyAffine(b, normalize(b, input, 2, epsilon, true), gain, bias,
                     elementTypeOf(input));
}

} // namespace raddle::frontend
