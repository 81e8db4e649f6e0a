// Evaluates the graph's elementwise operations on sizes and constants.

#include "frontend/onnx/KnownNumber.h"

#include <cmath>

using namespace raddle::graph;

namespace raddle::frontend {

using MaybeNumber = std::optional<KnownNumber>;

/// Floats scale a size exactly if they are small multiples of one over this.
constexpr int64_t kMaxDenominator = 1024;
constexpr double kMaxExactFloat = 1 << 24;

KnownNumber KnownNumber::of(TypedAttr value) {
  if (auto real = dyn_cast<FloatAttr>(value))
    return {.real = real.getValueAsDouble()};
  APInt bits = cast<IntegerAttr>(value).getValue();
  bool isUnsigned =
      value.getType().isInteger(1) || value.getType().isUnsignedInteger();
  return {constantSize(value.getContext(),
                       isUnsigned ? bits.getZExtValue() : bits.getSExtValue())};
}

Size KnownNumber::asSize(MLIRContext *context) const {
  if (numerator && denominator == 1)
    return numerator;
  if (numerator)
    return exactDiv(numerator, constantSize(context, denominator))
        .value_or(Size());
  bool isWhole = real == std::trunc(real) && std::abs(real) < 0x1p63;
  return isWhole ? constantSize(context, real) : Size();
}

std::optional<double> KnownNumber::asConstant() const {
  if (!numerator)
    return real;
  if (std::optional<int64_t> constant = numerator.asConstant())
    return double(*constant) / denominator;
  return std::nullopt;
}

static KnownNumber rounded(double value, Type type) {
  return KnownNumber::of(FloatAttr::get(type, value));
}

/// Refuses an integer that may not fit `type`. Sizes are taken to fit 32 bits.
static MaybeNumber integer(Size value, Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  std::optional<int64_t> constant = value.asConstant();
  bool fits = width == 1 ||
              (!constant                  ? width >= 32
               : type.isUnsignedInteger() ? llvm::isUIntN(width, *constant)
                                          : llvm::isIntN(width, *constant));
  return fits ? MaybeNumber({value}) : std::nullopt;
}

/// The number as a fraction, if a float holds that fraction exactly.
static MaybeNumber asFraction(KnownNumber number, MLIRContext *context) {
  if (number.numerator)
    return llvm::isPowerOf2_64(number.denominator) &&
                   number.denominator <= kMaxDenominator
               ? MaybeNumber(number)
               : std::nullopt;
  for (int64_t denominator = 1; denominator <= kMaxDenominator;
       denominator *= 2) {
    double scaled = number.real * denominator;
    if (scaled == std::trunc(scaled) && std::abs(scaled) <= kMaxExactFloat)
      return KnownNumber{constantSize(context, scaled), denominator};
  }
  return std::nullopt;
}

static Size truncatedDiv(Size lhs, Size divisor) {
  return floorDiv(maxOf(lhs, 0), divisor) - floorDiv(maxOf(-lhs, 0), divisor);
}

/// 1 if `size >= 0`, and otherwise 0.
static Size isNonNegative(Size size) { return minOf(maxOf(size + 1, 0), 1); }

//===----------------------------------------------------------------------===//
// Functions of one number
//===----------------------------------------------------------------------===//

static std::optional<double> applyToReal(UnaryKind kind, double x) {
  switch (kind) {
  case UnaryKind::Neg:
    return -x;
  case UnaryKind::Abs:
    return std::abs(x);
  case UnaryKind::Sqrt:
    return std::sqrt(x);
  case UnaryKind::Floor:
    return std::floor(x);
  case UnaryKind::Ceil:
    return std::ceil(x);
  case UnaryKind::Round:
    return std::nearbyint(x);
  default:
    return std::nullopt;
  }
}

MaybeNumber apply(UnaryKind kind, KnownNumber input, Type type) {
  if (!input.numerator) {
    std::optional<double> result = applyToReal(kind, input.real);
    return result ? MaybeNumber(rounded(*result, type)) : std::nullopt;
  }
  Size x = input.numerator;
  auto result = [&](Size value) -> MaybeNumber {
    if (isa<IntegerType>(type))
      return integer(value, type);
    return KnownNumber{value, input.denominator};
  };
  switch (kind) {
  case UnaryKind::Neg:
    return result(-x);
  case UnaryKind::Abs:
    return result(maxOf(x, -x));
  case UnaryKind::Not:
    return result(type.isInteger(1) ? -x + 1 : -x - 1);
  case UnaryKind::Floor:
    return KnownNumber{floorDiv(x, input.denominator)};
  case UnaryKind::Ceil:
    return KnownNumber{ceilDiv(x, input.denominator)};
  default:
    return std::nullopt;
  }
}

MaybeNumber convert(KnownNumber input, Type from, Type to) {
  MLIRContext *context = to.getContext();
  if (to.isInteger(1))
    return apply(Predicate::Ne, input,
                 isa<FloatType>(from) ? KnownNumber{}
                                      : KnownNumber{constantSize(context, 0)},
                 from);
  if (isa<FloatType>(to)) {
    if (std::optional<double> constant = input.asConstant())
      return rounded(*constant, to);
    return to.getIntOrFloatBitWidth() >= 32 ? MaybeNumber(input) : std::nullopt;
  }
  Size whole = !input.numerator
                   ? KnownNumber{.real = std::trunc(input.real)}.asSize(context)
               : input.denominator == 1
                   ? input.numerator
                   : truncatedDiv(input.numerator,
                                  constantSize(context, input.denominator));
  return whole ? integer(whole, to) : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Functions of two numbers
//===----------------------------------------------------------------------===//

static std::optional<double> applyToReals(BinaryKind kind, double x, double y) {
  if (std::isnan(x) || std::isnan(y))
    return std::nullopt;
  switch (kind) {
  case BinaryKind::Add:
    return x + y;
  case BinaryKind::Sub:
    return x - y;
  case BinaryKind::Mul:
    return x * y;
  case BinaryKind::Div:
    return x / y;
  case BinaryKind::Pow:
    return std::pow(x, y);
  case BinaryKind::Min:
    return std::min(x, y);
  case BinaryKind::Max:
    return std::max(x, y);
  default:
    return std::nullopt;
  }
}

static Size applyToBooleans(BinaryKind kind, Size x, Size y) {
  switch (kind) {
  case BinaryKind::And:
    return x * y;
  case BinaryKind::Or:
    return x + y - x * y;
  case BinaryKind::Xor:
    return x + y - x * y * 2;
  default:
    return {};
  }
}

static Size applyToIntegers(BinaryKind kind, Size x, Size y) {
  switch (kind) {
  case BinaryKind::Add:
    return x + y;
  case BinaryKind::Sub:
    return x - y;
  case BinaryKind::Mul:
    return x * y;
  case BinaryKind::Min:
    return minOf(x, y);
  case BinaryKind::Max:
    return maxOf(x, y);
  case BinaryKind::Div:
    if (y.is(0))
      return {};
    if (provablyNonNegative(y))
      return truncatedDiv(x, y);
    return provablyNonNegative(-y) ? -truncatedDiv(x, -y) : Size();
  case BinaryKind::Rem: {
    Size quotient = applyToIntegers(BinaryKind::Div, x, y);
    return quotient ? x - quotient * y : Size();
  }
  case BinaryKind::Pow:
    return y.is(1) ? x : y.is(2) ? x * x : Size();
  default:
    return {};
  }
}

static MaybeNumber applyToFractions(BinaryKind kind, KnownNumber x,
                                    KnownNumber y) {
  int64_t denominator = x.denominator * y.denominator;
  if (kind == BinaryKind::Mul)
    return KnownNumber{x.numerator * y.numerator, denominator};
  Size lhs = x.numerator * y.denominator, rhs = y.numerator * x.denominator;
  if (kind == BinaryKind::Div) {
    if (rhs.asConstant().value_or(0) > 0)
      return KnownNumber{lhs, *rhs.asConstant()};
    std::optional<Size> quotient =
        rhs.is(0) ? std::nullopt : exactDiv(lhs, rhs);
    return quotient ? MaybeNumber({*quotient}) : std::nullopt;
  }
  Size result =
      kind == BinaryKind::Pow ? Size() : applyToIntegers(kind, lhs, rhs);
  return result ? MaybeNumber({result, denominator}) : std::nullopt;
}

MaybeNumber apply(BinaryKind kind, KnownNumber lhs, KnownNumber rhs,
                  Type type) {
  if (isa<IntegerType>(type)) {
    Size result = (type.isInteger(1) ? applyToBooleans : applyToIntegers)(
        kind, lhs.numerator, rhs.numerator);
    return result ? integer(result, type) : std::nullopt;
  }
  if (!lhs.numerator && !rhs.numerator) {
    std::optional<double> result = applyToReals(kind, lhs.real, rhs.real);
    return result ? MaybeNumber(rounded(*result, type)) : std::nullopt;
  }
  MaybeNumber x = asFraction(lhs, type.getContext());
  MaybeNumber y = asFraction(rhs, type.getContext());
  return x && y ? applyToFractions(kind, *x, *y) : std::nullopt;
}

MaybeNumber apply(Predicate predicate, KnownNumber lhs, KnownNumber rhs,
                  Type type) {
  MLIRContext *context = type.getContext();
  Size atLeast, atMost;
  if (!lhs.numerator && !rhs.numerator) {
    if (std::isnan(lhs.real) || std::isnan(rhs.real))
      return std::nullopt;
    atLeast = constantSize(context, lhs.real >= rhs.real);
    atMost = constantSize(context, lhs.real <= rhs.real);
  } else {
    MaybeNumber x = asFraction(lhs, context), y = asFraction(rhs, context);
    if (!x || !y)
      return std::nullopt;
    Size lead = x->numerator * y->denominator - y->numerator * x->denominator;
    atLeast = isNonNegative(lead);
    atMost = isNonNegative(-lead);
  }
  switch (predicate) {
  case Predicate::Eq:
    return KnownNumber{atLeast * atMost};
  case Predicate::Ne:
    return KnownNumber{-atLeast * atMost + 1};
  case Predicate::Lt:
    return KnownNumber{-atLeast + 1};
  case Predicate::Le:
    return KnownNumber{atMost};
  case Predicate::Gt:
    return KnownNumber{-atMost + 1};
  case Predicate::Ge:
    return KnownNumber{atLeast};
  }
  llvm_unreachable("unknown predicate");
}

MaybeNumber choose(KnownNumber condition, KnownNumber onTrue,
                   KnownNumber onFalse, Type type) {
  Size truth = condition.numerator;
  if (truth.asConstant())
    return truth.is(0) ? onFalse : onTrue;
  if (isa<FloatType>(type))
    return std::nullopt;
  return KnownNumber{onFalse.numerator +
                     truth * (onTrue.numerator - onFalse.numerator)};
}

} // namespace raddle::frontend
