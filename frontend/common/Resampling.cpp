// Reads a dimension at fractional positions, as a weighted sum of gathers.

#include "frontend/common/Layers.h"

namespace raddle::frontend {
using namespace graph;

Value sample(ModelBuilder &b, Value input, int64_t dim, Value positions) {
  Value index = b.cast(positions, b.getI64Type());
  index = clip(b, index, b.splatLike(index, 0),
               b.sizeValue(shapeOf(input)[dim] - 1));
  return b.gather(input, index, dim, /*wraps=*/false);
}

/// Keys' kernel with the coefficient `a`, at a distance of at most 1 or else 2.
static Value cubicWeight(ModelBuilder &b, Value distance, bool isNear,
                         double a) {
  std::array<double, 4> coefficients = {a, -5 * a, 8 * a, -4 * a};
  if (isNear)
    coefficients = {a + 2, -(a + 3), 0, 1};
  Value weight = b.splatLike(distance, coefficients[0]);
  for (double coefficient : ArrayRef(coefficients).drop_front())
    weight = b.add(b.mul(weight, distance), coefficient);
  return weight;
}

Value tapWeight(ModelBuilder &b, Value fraction, int tap,
                std::optional<double> cubicCoefficient) {
  Value distance = b.add(tap > 0 ? b.unary(UnaryKind::Neg, fraction) : fraction,
                         std::abs(tap));
  return cubicCoefficient
             ? cubicWeight(b, distance, tap == 0 || tap == 1, *cubicCoefficient)
             : b.sub(b.splatLike(distance, 1), distance);
}

Value interpolate(ModelBuilder &b, Value input, int64_t dim, Value positions,
                  std::optional<double> cubicCoefficient) {
  Value below = b.unary(UnaryKind::Floor, positions);
  Shape column(typeOf(input).getRank() - dim, b.size(1));
  column.front() = shapeOf(positions).front();
  int radius = cubicCoefficient ? 2 : 1;
  Value sum;
  for (int tap = 1 - radius; tap <= radius; ++tap) {
    Value neighbour = b.add(below, tap);
    Value weight = tapWeight(b, b.sub(positions, below), tap, cubicCoefficient);
    weight = b.cast(b.reshape(weight, column), elementTypeOf(input));
    Value term = b.mul(sample(b, input, dim, neighbour), weight);
    sum = sum ? b.add(sum, term) : term;
  }
  return sum;
}

Value resampleSmoothly(ModelBuilder &b, Value input, int64_t dim,
                       Value positions, Value widening,
                       std::optional<double> cubicCoefficient,
                       bool readsEdges) {
  // No filter reaches further beyond an edge than twice the length.
  Size length = shapeOf(input)[dim];
  Size margin = readsEdges ? length * 2 + 2 : b.size(0);
  Value places =
      arange(b, -margin, length + margin, 1, elementTypeOf(positions));
  Value distance =
      b.div(b.unary(UnaryKind::Abs, b.sub(b.unsqueeze(places, 1), positions)),
            widening);
  auto within = [&](double radius, Value near, Value far) {
    return b.select(
        b.compare(Predicate::Lt, distance, b.splatLike(distance, radius)), near,
        far);
  };
  Value one = b.splatLike(distance, 1), weights = b.splatLike(distance, 0);
  if (cubicCoefficient)
    weights =
        within(2, cubicWeight(b, distance, false, *cubicCoefficient), weights);
  weights = within(1,
                   cubicCoefficient
                       ? cubicWeight(b, distance, true, *cubicCoefficient)
                       : b.sub(one, distance),
                   weights);
  weights = b.div(weights, b.reduce(ReduceKind::Sum, weights, 0));
  Value rows =
      b.moveDim(readsEdges ? sample(b, input, dim, places) : input, dim, -1);
  return b.moveDim(b.matmul(rows, b.cast(weights, elementTypeOf(input))), -1,
                   dim);
}

} // namespace raddle::frontend
