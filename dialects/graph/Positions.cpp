// Integer tensors that are arithmetic on positions.

#include "dialects/graph/Positions.h"

#include <cmath>

namespace raddle::graph {

constexpr int kMostIntegerOps = 32;

static Size integerWithin(Value tensor, Index index, int &budget) {
  tensor = behindViews(tensor, index);
  if (!elementTypeOf(tensor).isInteger(64))
    return {};
  if (tensor.getDefiningOp<IotaOp>())
    return index.front();
  if (auto size = tensor.getDefiningOp<SizeOp>())
    return size.getSize();
  if (std::optional<double> value = splatValue(tensor);
      value && std::abs(*value) < 0x1p40)
    return constantSize(tensor.getContext(), static_cast<int64_t>(*value));
  auto binary = tensor.getDefiningOp<BinaryOp>();
  if (!binary || --budget < 0)
    return {};
  Size lhs = integerWithin(binary.getLhs(), index, budget);
  Size rhs = integerWithin(binary.getRhs(), index, budget);
  if (!lhs || !rhs)
    return {};
  switch (binary.getKind()) {
  case BinaryKind::Add:
    return lhs + rhs;
  case BinaryKind::Sub:
    return lhs - rhs;
  case BinaryKind::Mul:
    return lhs * rhs;
  default:
    return {};
  }
}

Size integerAt(Value tensor, Index index) {
  int budget = kMostIntegerOps;
  try {
    return integerWithin(tensor, std::move(index), budget);
  } catch (const BuildError &) {
    return {}; // A tensor's integers may wrap around, but a size's may not.
  }
}

} // namespace raddle::graph
