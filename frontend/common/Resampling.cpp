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

Value interpolate(ModelBuilder &b, Value input, int64_t dim, Value positions,
                  std::optional<double> cubicCoefficient) {
  Value below = b.unary(UnaryKind::Floor, positions);
  Shape column(typeOf(input).getRank() - dim, b.size(1));
  column.front() = shapeOf(positions).front();
  int radius = cubicCoefficient ? 2 : 1;
  Value sum;
  for (int tap = 1 - radius; tap <= radius; ++tap) {
    Value neighbour = b.add(below, tap);
    Value distance = b.unary(UnaryKind::Abs, b.sub(positions, neighbour));
    Value weight =
        cubicCoefficient
            ? cubicWeight(b, distance, tap == 0 || tap == 1, *cubicCoefficient)
            : b.sub(b.splatLike(distance, 1), distance);
    weight = b.cast(b.reshape(weight, column), elementTypeOf(input));
    Value term = b.mul(sample(b, input, dim, neighbour), weight);
    sum = sum ? b.add(sum, term) : term;
  }
  return sum;
}

} // namespace raddle::frontend
