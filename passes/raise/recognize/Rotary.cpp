// Recognises rotary position embedding in its rotate-half form.

#include "passes/raise/recognize/Families.h"
#include "passes/raise/recognize/Matchers.h"

namespace raddle::raising {

/// The tensor that `tensor` is some neighbouring columns of, and the first of
/// them. A model that rotates only part of each head slices twice, and those
/// slices have merged.
static std::pair<Value, Size> columnsOf(Value tensor) {
  auto slice = tensor.getDefiningOp<SliceOp>();
  if (slice && slice.getDim() + 1 == typeOf(tensor).getRank() &&
      slice.getStep() == 1)
    return {slice.getInput(), slice.getStart()};
  return {tensor, constantSize(tensor.getContext(), 0)};
}

/// Whether `tensor` is `concat(-high, low)` for the halves of `x`.
static bool isRotatedHalf(Value tensor, Value x) {
  auto concat = tensor.getDefiningOp<ConcatOp>();
  if (!concat || concat.getInputs().size() != 2 ||
      concat.getDim() + 1 != typeOf(x).getRank())
    return false;
  UnaryOp negation = definedBy(concat.getInputs()[0], UnaryKind::Neg);
  Value low = concat.getInputs()[1];
  if (!negation || negation.getType() != low.getType())
    return false;
  auto [source, start] = columnsOf(x);
  return columnsOf(low) == std::pair(source, start) &&
         columnsOf(negation.getInput()) ==
             std::pair(source, start + shapeOf(low).back());
}

static Value formRotary(BinaryOp op, RuleBuilder &b) {
  if (op.getKind() != BinaryKind::Add || !isa<FloatType>(elementTypeOf(op)))
    return {};
  for (auto [first, second] : bothOrders(op)) {
    BinaryOp straight = definedBy(first, BinaryKind::Mul);
    BinaryOp crossed = definedBy(second, BinaryKind::Mul);
    if (!straight || !crossed)
      return {};
    for (auto [x, cos] : bothOrders(straight))
      for (auto [rotated, sin] : bothOrders(crossed))
        if (isRotatedHalf(rotated, x))
          return RotaryOp::create(b, x, cos, sin);
  }
  return {};
}

void addRotaryRules(RuleSet &rules) { rules.add(formRotary); }

} // namespace raddle::raising
