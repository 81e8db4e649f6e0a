// One element at compile time, and the arithmetic that run time does on it.

#include "passes/raise/simplify/Number.h"

#include "llvm/ADT/APSInt.h"

#include <cmath>

namespace raddle::raising {
using namespace graph;
using MaybeNumber = std::optional<Number>;

static bool isUnsigned(Type type) {
  return type.isUnsignedInteger() || type.isInteger(1);
}

static const llvm::fltSemantics &semanticsOf(Type type) {
  return cast<FloatType>(type).getFloatSemantics();
}

/// A double has over twice the digits of the narrower floats, so rounding its
/// sums, products, quotients and roots again gives their correctly rounded
/// ones.
static double roundTo(Type type, double value) {
  APFloat rounded(value);
  bool inexact = false;
  rounded.convert(semanticsOf(type), APFloat::rmNearestTiesToEven, &inexact);
  return rounded.convertToDouble();
}

static int64_t wrapTo(Type type, uint64_t bits) {
  unsigned width = type.getIntOrFloatBitWidth();
  return isUnsigned(type) ? bits & llvm::maxUIntN(width)
                          : llvm::SignExtend64(bits, width);
}

Number toNumber(Attribute element) {
  if (auto real = dyn_cast<FloatAttr>(element))
    return real.getValueAsDouble();
  auto integer = cast<IntegerAttr>(element);
  return wrapTo(integer.getType(), integer.getValue().getZExtValue());
}

TypedAttr toAttribute(Number number, Type elementType) {
  if (const double *real = std::get_if<double>(&number))
    return FloatAttr::get(elementType, *real);
  return IntegerAttr::get(
      elementType, APInt(elementType.getIntOrFloatBitWidth(),
                         std::get<int64_t>(number), !isUnsigned(elementType)));
}

static MaybeNumber apply(UnaryKind kind, double x, Type type) {
  switch (kind) {
  case UnaryKind::Neg:
    return -x;
  case UnaryKind::Abs:
    return std::abs(x);
  case UnaryKind::Sqrt:
    return roundTo(type, std::sqrt(x));
  case UnaryKind::Rsqrt:
    return type.isF64() ? 1 / std::sqrt(x)
                        : roundTo(type, 1 / std::sqrt(static_cast<float>(x)));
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

static MaybeNumber apply(UnaryKind kind, int64_t x, Type type) {
  auto bits = static_cast<uint64_t>(x);
  switch (kind) {
  case UnaryKind::Neg:
    return wrapTo(type, -bits);
  case UnaryKind::Abs:
    return wrapTo(type, x < 0 ? -bits : bits);
  case UnaryKind::Not:
    return wrapTo(type, ~bits);
  default:
    return std::nullopt;
  }
}

static MaybeNumber apply(BinaryKind kind, double x, double y, Type type) {
  switch (kind) {
  case BinaryKind::Add:
    return roundTo(type, x + y);
  case BinaryKind::Sub:
    return roundTo(type, x - y);
  case BinaryKind::Mul:
    return roundTo(type, x * y);
  case BinaryKind::Div:
    return roundTo(type, x / y);
  case BinaryKind::Rem:
    return std::fmod(x, y);
  case BinaryKind::Min:
    return llvm::minimum(APFloat(x), APFloat(y)).convertToDouble();
  case BinaryKind::Max:
    return llvm::maximum(APFloat(x), APFloat(y)).convertToDouble();
  default:
    return std::nullopt;
  }
}

static MaybeNumber apply(BinaryKind kind, int64_t x, int64_t y, Type type) {
  auto xBits = static_cast<uint64_t>(x), yBits = static_cast<uint64_t>(y);
  switch (kind) {
  case BinaryKind::Add:
    return wrapTo(type, xBits + yBits);
  case BinaryKind::Sub:
    return wrapTo(type, xBits - yBits);
  case BinaryKind::Mul:
    return wrapTo(type, xBits * yBits);
  case BinaryKind::Div:
  case BinaryKind::Rem:
    if (y == 0 || (x == INT64_MIN && y == -1))
      return std::nullopt;
    return wrapTo(type, kind == BinaryKind::Div ? x / y : x % y);
  case BinaryKind::Min:
    return std::min(x, y);
  case BinaryKind::Max:
    return std::max(x, y);
  case BinaryKind::And:
    return x & y;
  case BinaryKind::Or:
    return x | y;
  case BinaryKind::Xor:
    return x ^ y;
  default:
    return std::nullopt;
  }
}

static bool holds(Predicate predicate, std::partial_ordering order) {
  switch (predicate) {
  case Predicate::Eq:
    return std::is_eq(order);
  case Predicate::Ne:
    return std::is_neq(order);
  case Predicate::Lt:
    return std::is_lt(order);
  case Predicate::Le:
    return std::is_lteq(order);
  case Predicate::Gt:
    return std::is_gt(order);
  case Predicate::Ge:
    return std::is_gteq(order);
  }
  llvm_unreachable("unknown predicate");
}

static MaybeNumber convert(double x, Type type) {
  if (isa<FloatType>(type))
    return roundTo(type, x);
  llvm::APSInt integer(type.getIntOrFloatBitWidth(), isUnsigned(type));
  bool exact = false;
  if (APFloat(x).convertToInteger(integer, APFloat::rmTowardZero, &exact) ==
      APFloat::opInvalidOp)
    return std::nullopt;
  return integer.getExtValue();
}

static MaybeNumber convert(int64_t x, Type type) {
  if (!isa<FloatType>(type))
    return wrapTo(type, x);
  APFloat real(semanticsOf(type));
  real.convertFromAPInt(APInt(64, x), /*IsSigned=*/true,
                        APFloat::rmNearestTiesToEven);
  return real.convertToDouble();
}

MaybeNumber evaluatePointwise(Operation *op, ArrayRef<Number> operands) {
  Type type = elementTypeOf(op->getResult(0));
  auto onFirst = [&]<typename T>(T x) -> MaybeNumber {
    if (auto unary = dyn_cast<UnaryOp>(op))
      return apply(unary.getKind(), x, type);
    if (auto binary = dyn_cast<BinaryOp>(op))
      return apply(binary.getKind(), x, std::get<T>(operands[1]), type);
    if (auto compare = dyn_cast<CompareOp>(op))
      return int64_t{
          holds(compare.getPredicate(), x <=> std::get<T>(operands[1]))};
    if (isa<SelectOp>(op))
      return operands[x != 0 ? 1 : 2];
    if (isa<CastOp>(op))
      return type.isInteger(1) ? Number(int64_t{x != 0}) : convert(x, type);
    return std::nullopt;
  };
  return std::visit(onFirst, operands.front());
}

} // namespace raddle::raising
