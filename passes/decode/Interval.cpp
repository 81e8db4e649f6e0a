// Bounds on a number, and the arithmetic that keeps them true.

#include "passes/decode/Interval.h"

namespace raddle::decode {
using namespace graph;

Interval Interval::around(ArrayRef<double> numbers) {
  if (llvm::any_of(numbers, [](double number) { return std::isnan(number); }))
    return {};
  auto [low, high] = std::ranges::minmax(numbers);
  return {low, high};
}

/// For a function that only rises, or only falls.
static Interval atEnds(Interval x, function_ref<double(double)> function) {
  return Interval::around({function(x.low), function(x.high)});
}

/// For a function that is so in each argument.
static Interval atCorners(Interval x, Interval y,
                          function_ref<double(double, double)> function) {
  return Interval::around({function(x.low, y.low), function(x.low, y.high),
                           function(x.high, y.low), function(x.high, y.high)});
}

Interval apply(UnaryKind kind, Interval input) {
  if (input.isUnknown())
    return {};
  switch (kind) {
  case UnaryKind::Neg:
    return {-input.high, -input.low};
  case UnaryKind::Abs: {
    Interval ends = atEnds(input, [](double x) { return std::abs(x); });
    return input.holds(0) ? ends.join({0, 0}) : ends;
  }
  case UnaryKind::Exp:
    return atEnds(input, [](double x) { return std::exp(x); });
  case UnaryKind::Log:
    return atEnds(input, [](double x) { return std::log(x); });
  case UnaryKind::Log1p:
    return atEnds(input, [](double x) { return std::log1p(x); });
  case UnaryKind::Sqrt:
    return atEnds(input, [](double x) { return std::sqrt(x); });
  case UnaryKind::Rsqrt:
    return atEnds(input, [](double x) { return 1 / std::sqrt(x); });
  case UnaryKind::Floor:
  case UnaryKind::Ceil:
  case UnaryKind::Round:
    return {std::floor(input.low), std::ceil(input.high)};
  case UnaryKind::Sin:
  case UnaryKind::Cos:
    if (std::isinf(input.low) || std::isinf(input.high))
      return {};
    [[fallthrough]];
  case UnaryKind::Tanh:
  case UnaryKind::Sigmoid:
  case UnaryKind::Erf:
    return {-1, 1};
  default:
    return {};
  }
}

static bool isTruth(Interval x) { return x.low >= 0 && x.high <= 1; }

static bool mayGiveZeroTimesInfinity(Interval x, Interval y) {
  return x.holds(0) && (std::isinf(y.low) || std::isinf(y.high));
}

Interval apply(BinaryKind kind, Interval lhs, Interval rhs) {
  if (lhs.isUnknown() || rhs.isUnknown())
    return {};
  auto corners = [&](bool applies, auto function) {
    return applies ? atCorners(lhs, rhs, function) : Interval();
  };
  auto least = [](double x, double y) { return std::min(x, y); };
  auto greatest = [](double x, double y) { return std::max(x, y); };
  bool isLogic = isTruth(lhs) && isTruth(rhs);
  switch (kind) {
  case BinaryKind::Add:
    return corners(true, std::plus<double>());
  case BinaryKind::Sub:
    return corners(true, std::minus<double>());
  case BinaryKind::Mul:
    return corners(!mayGiveZeroTimesInfinity(lhs, rhs) &&
                       !mayGiveZeroTimesInfinity(rhs, lhs),
                   std::multiplies<double>());
  case BinaryKind::Div:
    return corners(!rhs.holds(0), std::divides<double>());
  case BinaryKind::Rem:
    return lhs.low >= 0 && rhs.low > 0 && std::isfinite(lhs.high)
               ? Interval{0, std::min(lhs.high, rhs.high)}
               : Interval();
  case BinaryKind::Pow:
    return corners(lhs.low > 0,
                   [](double x, double y) { return std::pow(x, y); });
  case BinaryKind::Min:
    return corners(true, least);
  case BinaryKind::Max:
    return corners(true, greatest);
  case BinaryKind::And:
    return corners(isLogic, least);
  case BinaryKind::Or:
    return corners(isLogic, greatest);
  case BinaryKind::Xor:
    return corners(isLogic, std::not_equal_to<double>());
  }
  llvm_unreachable("unknown binary function");
}

Interval apply(Predicate predicate, Interval lhs, Interval rhs) {
  if (lhs.isUnknown() || rhs.isUnknown())
    return {0, 1};
  bool mayBeLess = lhs.low < rhs.high;
  bool mayBeMore = rhs.low < lhs.high;
  bool mayBeEqual = lhs.low <= rhs.high && rhs.low <= lhs.high;
  switch (predicate) {
  case Predicate::Eq:
    return Interval::ofTruth(mayBeLess || mayBeMore, mayBeEqual);
  case Predicate::Ne:
    return Interval::ofTruth(mayBeEqual, mayBeLess || mayBeMore);
  case Predicate::Lt:
    return Interval::ofTruth(mayBeEqual || mayBeMore, mayBeLess);
  case Predicate::Le:
    return Interval::ofTruth(mayBeMore, mayBeLess || mayBeEqual);
  case Predicate::Gt:
    return Interval::ofTruth(mayBeLess || mayBeEqual, mayBeMore);
  case Predicate::Ge:
    return Interval::ofTruth(mayBeLess, mayBeEqual || mayBeMore);
  }
  llvm_unreachable("unknown comparison");
}

Interval storeAs(Type elementType, Interval numbers) {
  if (elementType.isInteger(1))
    return apply(Predicate::Ne, numbers, {0, 0});
  if (auto floats = dyn_cast<FloatType>(elementType))
    return atEnds(numbers, [&](double number) {
      APFloat rounded(number);
      bool isInexact = false;
      rounded.convert(floats.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                      &isInexact);
      return rounded.convertToDouble();
    });
  double count = std::exp2(elementType.getIntOrFloatBitWidth());
  double least = elementType.isUnsignedInteger() ? 0 : -count / 2;
  Interval all = {least, least + count - 1};
  Interval whole = atEnds(numbers, [](double x) { return std::trunc(x); });
  return all.holds(whole.low) && all.holds(whole.high) ? whole : all;
}

Interval rangeOf(Size size, int64_t limit) {
  auto operands = llvm::map_to_vector(
      size.getOperands(), [&](Size part) { return rangeOf(part, limit); });
  switch (size.getKind()) {
  case SizeKind::Symbol:
    return {0, (operands.empty() ? double(limit) : operands[0].high) - 1};
  case SizeKind::FloorDiv:
    return atEnds(apply(BinaryKind::Div, operands[0], operands[1]),
                  [](double x) { return std::floor(x); });
  case SizeKind::Min:
    return apply(BinaryKind::Min, operands[0], operands[1]);
  case SizeKind::Max:
    return apply(BinaryKind::Max, operands[0], operands[1]);
  default:
    Interval result = Interval::around(double(size.getValue()));
    for (Interval operand : operands)
      result = apply(size.getKind() == SizeKind::Product ? BinaryKind::Mul
                                                         : BinaryKind::Add,
                     result, operand);
    return result;
  }
}

} // namespace raddle::decode
