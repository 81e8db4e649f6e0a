// Small patterns that several composites contain.

#include "passes/raise/recognize/Matchers.h"

#include <cmath>

namespace raddle::raising {

bool isNearly(double found, double expected, Type elementType) {
  int digits =
      static_cast<int>(cast<FloatType>(elementType).getFPMantissaWidth());
  constexpr double kRoundings = 3;
  return std::abs(found - expected) <=
         kRoundings * std::ldexp(std::abs(expected), -digits);
}

bool isAtLeastAsPrecise(Type type, Type other) {
  return type == other ||
         (isa<FloatType>(type) &&
          type.getIntOrFloatBitWidth() > other.getIntOrFloatBitWidth());
}

Value skipCasts(Value tensor, Type elementType) {
  while (auto cast = tensor.getDefiningOp<CastOp>()) {
    if (!isAtLeastAsPrecise(elementTypeOf(cast.getInput()), elementType))
      break;
    tensor = cast.getInput();
  }
  return tensor;
}

std::optional<Scaled> matchScaled(Value tensor) {
  auto op = tensor.getDefiningOp<BinaryOp>();
  if (!op || !isa<FloatType>(elementTypeOf(tensor)))
    return std::nullopt;
  std::optional<double> constant = splatValue(op.getRhs());
  if (!constant || !std::isnormal(*constant) || *constant < 0)
    return std::nullopt;
  if (op.getKind() == BinaryKind::Mul)
    return Scaled{op.getLhs(), *constant};
  if (op.getKind() == BinaryKind::Div)
    return Scaled{op.getLhs(), 1 / *constant};
  return std::nullopt;
}

} // namespace raddle::raising
