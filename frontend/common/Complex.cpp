// The arithmetic of complex tensors.

#include "frontend/common/Complex.h"

#include "frontend/common/Slicing.h"

namespace raddle::frontend {
using namespace graph;

Complex asComplex(ModelBuilder &b, Value real) {
  return {real, b.splatLike(real, 0)};
}

Complex splitPairs(ModelBuilder &b, Value pairs) {
  b.normalizeDim(-1, typeOf(pairs).getRank());
  b.requireEqual(shapeOf(pairs).back(), b.size(2));
  return {selectIndex(b, pairs, -1, b.size(0)),
          selectIndex(b, pairs, -1, b.size(1))};
}

Value joinPairs(ModelBuilder &b, Complex z) {
  return b.concat({b.unsqueeze(z.real, -1), b.unsqueeze(z.imaginary, -1)}, -1);
}

Complex polar(ModelBuilder &b, Value magnitude, Value angle) {
  return {b.mul(magnitude, b.unary(UnaryKind::Cos, angle)),
          b.mul(magnitude, b.unary(UnaryKind::Sin, angle))};
}

Complex conjugate(ModelBuilder &b, Complex z) {
  return {z.real, b.unary(UnaryKind::Neg, z.imaginary)};
}

Complex multiply(ModelBuilder &b, Complex x, Complex y,
                 function_ref<Value(Value, Value)> product) {
  if (splatValue(x.imaginary) == 0)
    return y.map([&](Value part) { return product(x.real, part); });
  Complex byReal = x.map([&](Value part) { return product(part, y.real); });
  if (splatValue(y.imaginary) == 0)
    return byReal;
  return {b.sub(byReal.real, product(x.imaginary, y.imaginary)),
          b.add(byReal.imaginary, product(x.real, y.imaginary))};
}

Complex multiply(ModelBuilder &b, Complex x, Complex y) {
  return multiply(b, x, y, [&](Value p, Value q) { return b.mul(p, q); });
}

Complex divide(ModelBuilder &b, Complex x, Complex y) {
  if (splatValue(y.imaginary) == 0)
    return x.map([&](Value part) { return b.div(part, y.real); });
  // Scaling the divisor keeps its square from overflowing.
  Complex sizes =
      y.map([&](Value part) { return b.unary(UnaryKind::Abs, part); });
  Value scale =
      b.detach(b.binary(BinaryKind::Max, sizes.real, sizes.imaginary));
  Complex unit = y.map([&](Value part) { return b.div(part, scale); });
  Value divisor = b.mul(unit.real, y.real);
  divisor = b.add(divisor, b.mul(unit.imaginary, y.imaginary));
  return multiply(b, x, conjugate(b, unit)).map([&](Value part) {
    return b.div(part, divisor);
  });
}

} // namespace raddle::frontend
