// Activations and arithmetic that take several elementwise operations.

#include "frontend/common/Layers.h"

#include "dialects/graph/TrainingOps.h"

#include <limits>

namespace raddle::frontend {
using namespace graph;

static Value compareWithZero(ModelBuilder &b, Predicate predicate,
                             Value input) {
  return b.compare(predicate, input, b.splatLike(input, 0));
}

Value detachWhere(ModelBuilder &b, Value condition, Value input) {
  return b.hasGradient(input) ? b.select(condition, b.detach(input), input)
                              : input;
}

Value detachZeros(ModelBuilder &b, Value input) {
  return detachWhere(b, compareWithZero(b, Predicate::Eq, input), input);
}

Value relu(ModelBuilder &b, Value input) {
  return saturate(b, input, b.splatLike(input, 0), {});
}

Value leakyRelu(ModelBuilder &b, Value input, Value slope) {
  Value x = b.widen(input);
  Value leak = b.mul(x, b.cast(slope, elementTypeOf(x)));
  return b.cast(b.select(compareWithZero(b, Predicate::Gt, x), x, leak),
                elementTypeOf(input));
}

Value elu(ModelBuilder &b, Value input, double alpha, double scale,
          double inputScale) {
  Value x = b.widen(input);
  Value isAbove = compareWithZero(b, Predicate::Gt, x);
  Value exponent = b.mul(detachWhere(b, isAbove, x), inputScale);
  Value below = b.mul(b.unary(UnaryKind::Expm1, exponent), alpha);
  Value result = b.select(isAbove, x, below);
  return b.cast(b.mul(result, scale), elementTypeOf(input));
}

Value softplus(ModelBuilder &b, Value input) {
  Value x = b.widen(input);
  Value decay = b.unary(UnaryKind::Exp,
                        b.unary(UnaryKind::Neg, b.unary(UnaryKind::Abs, x)));
  Value tail = b.unary(UnaryKind::Log1p, decay);
  // At 0 a maximum has the slope 1/2, which is the whole function's there.
  Value ramp = b.binary(BinaryKind::Max, x, b.splatLike(x, 0));
  return b.cast(b.add(ramp, tail), elementTypeOf(input));
}

Value mish(ModelBuilder &b, Value input) {
  Value x = b.widen(input);
  return b.cast(b.mul(x, b.unary(UnaryKind::Tanh, softplus(b, x))),
                elementTypeOf(input));
}

Value hardSigmoid(ModelBuilder &b, Value input, double slope, double offset) {
  Value line = b.add(b.mul(b.widen(input), slope), offset);
  Value zero = b.splatLike(line, 0), one = b.splatLike(line, 1);
  return b.cast(saturate(b, line, zero, one), elementTypeOf(input));
}

Value hardSwish(ModelBuilder &b, Value input) {
  Value x = b.widen(input);
  return b.cast(b.mul(x, hardSigmoid(b, x, 1.0 / 6, 0.5)),
                elementTypeOf(input));
}

/// The `kind` (`Min` or `Max`) of the two, whose gradient goes to `bound` where
/// `input` compares to it as `yields`, and otherwise to `input`.
static Value applyBound(ModelBuilder &b, BinaryKind kind, Predicate yields,
                        Value input, Value bound) {
  if (!bound)
    return input;
  if (!b.hasGradient(input) && !b.hasGradient(bound))
    return b.binary(kind, input, bound);
  Value isBound = b.binary(BinaryKind::Or, b.compare(yields, input, bound),
                           isNan(b, bound));
  return b.select(isBound, bound, input);
}

Value clip(ModelBuilder &b, Value input, Value low, Value high) {
  input = applyBound(b, BinaryKind::Max, Predicate::Lt, input, low);
  return applyBound(b, BinaryKind::Min, Predicate::Gt, input, high);
}

Value saturate(ModelBuilder &b, Value input, Value low, Value high) {
  input = applyBound(b, BinaryKind::Max, Predicate::Le, input, low);
  return applyBound(b, BinaryKind::Min, Predicate::Ge, input, high);
}

/// Whether rounding the quotient down differs from truncating it, given the
/// remainder of the truncating division.
static Value roundsFurther(ModelBuilder &b, Value remainder, Value divisor) {
  Value below = compareWithZero(b, Predicate::Lt, remainder);
  Value signsDiffer = b.binary(BinaryKind::Xor, below,
                               compareWithZero(b, Predicate::Lt, divisor));
  return b.binary(BinaryKind::And, signsDiffer,
                  compareWithZero(b, Predicate::Ne, remainder));
}

Value floorDivide(ModelBuilder &b, Value lhs, Value rhs) {
  Value x = b.widen(lhs), y = b.widen(rhs);
  Value remainder = b.binary(BinaryKind::Rem, x, y);
  Value excess = b.cast(roundsFurther(b, remainder, y), elementTypeOf(x));
  Value quotient = b.div(x, y);
  if (!isa<FloatType>(elementTypeOf(x)))
    return b.sub(quotient, excess);
  // `floor(x / y)` is one too large when the division rounds up to an integer.
  Value whole = b.unary(UnaryKind::Round, b.div(b.sub(x, remainder), y));
  Value result = b.sub(whole, excess);
  return b.cast(
      b.select(compareWithZero(b, Predicate::Eq, y), quotient, result),
      elementTypeOf(lhs));
}

Value floorRemainder(ModelBuilder &b, Value lhs, Value rhs) {
  Value remainder = b.binary(BinaryKind::Rem, lhs, rhs);
  Value wraps = roundsFurther(b, remainder, rhs);
  return b.select(wraps, b.add(remainder, rhs), remainder);
}

Value sign(ModelBuilder &b, Value input) {
  Type type = elementTypeOf(input);
  Value above = b.cast(compareWithZero(b, Predicate::Gt, input), type);
  return b.sub(above, b.cast(compareWithZero(b, Predicate::Lt, input), type));
}

Value roundDown(ModelBuilder &b, Value input) {
  if (!isa<FloatType>(elementTypeOf(input)))
    return input;
  Value floor = b.unary(UnaryKind::Floor, input);
  auto sum = input.getDefiningOp<BinaryOp>();
  if (!sum || sum.getKind() != BinaryKind::Add ||
      llvm::none_of(sum->getOperands(),
                    [](Value term) { return term.getDefiningOp<RandomOp>(); }))
    return floor;
  for (Value term : sum->getOperands())
    if (splatValue(term))
      return b.select(b.trainingFlag(), floor, term);
  return floor;
}

Value truncate(ModelBuilder &b, Value input) {
  if (!isa<FloatType>(elementTypeOf(input)))
    return input;
  Value up = b.unary(UnaryKind::Ceil, input);
  Value down = b.unary(UnaryKind::Floor, input);
  return b.select(compareWithZero(b, Predicate::Lt, input), up, down);
}

Value shiftBits(ModelBuilder &b, Value input, Value amount, bool isLeft) {
  Type type = elementTypeOf(input), wide = b.getI64Type();
  Value x = b.cast(input, wide), bits = b.cast(amount, wide);
  auto power = [&](Value exponent) {
    return b.binary(BinaryKind::Pow, b.splatLike(exponent, 2), exponent);
  };
  Value all = b.splatLike(bits, 64);
  bits = b.select(compareWithZero(b, Predicate::Lt, bits), all,
                  b.binary(BinaryKind::Min, bits, all));
  if (isLeft)
    return b.cast(b.mul(x, power(bits)), type);
  // In two halves, so that no divisor overflows.
  Value half = b.div(bits, b.splatLike(bits, 2));
  x = floorDivide(b, x, power(half));
  return b.cast(floorDivide(b, x, power(b.sub(bits, half))), type);
}

Value isNan(ModelBuilder &b, Value input) {
  if (!isa<FloatType>(elementTypeOf(input)))
    return b.splatInteger(0, b.getI1Type(), shapeOf(input));
  return b.compare(Predicate::Ne, input, input);
}

Value isInfinite(ModelBuilder &b, Value input) {
  if (!isa<FloatType>(elementTypeOf(input)))
    return b.splatInteger(0, b.getI1Type(), shapeOf(input));
  Value infinity = b.splatLike(input, std::numeric_limits<double>::infinity());
  return b.compare(Predicate::Eq, b.unary(UnaryKind::Abs, input), infinity);
}

} // namespace raddle::frontend
