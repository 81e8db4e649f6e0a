// Drops the masks, clamps and checks that an index cannot need, as one from a
// top-k cannot.

#include "passes/raise/simplify/IndexRange.h"

#include "dialects/graph/RoutingOps.h"

namespace raddle::raising {

static IndexRange rangeWithin(Value tensor, int &budget) {
  Operation *op = tensor.getDefiningOp();
  if (!op || !elementTypeOf(tensor).isInteger(64) || --budget < 0)
    return {};
  Size zero = constantSize(op->getContext(), 0);
  if (std::optional<double> value = splatValue(tensor)) {
    Size exact = std::abs(*value) < 0x1p40 ? zero + static_cast<int64_t>(*value)
                                           : Size();
    return {exact, exact};
  }
  if (isa<IotaOp, ArgsortOp>(op))
    return {zero, shapeOf(tensor).back() - 1};
  if (op->hasTrait<View>() || isa<GatherOp>(op))
    return rangeWithin(op->getOperand(0), budget);
  BinaryOp remainder = definedBy(tensor, BinaryKind::Rem);
  if (!remainder)
    return {};
  IndexRange lhs = rangeWithin(remainder.getLhs(), budget);
  IndexRange rhs = rangeWithin(remainder.getRhs(), budget);
  if (!lhs || !rhs || !provablyNonNegative(lhs.least) ||
      !provablyNonNegative(rhs.least - 1))
    return {};
  return {zero, rhs.greatest - 1};
}

IndexRange rangeOf(Value tensor) {
  int budget = 32;
  return rangeWithin(tensor, budget);
}

bool isNonNegative(Value tensor) {
  IndexRange range = rangeOf(tensor);
  return range && provablyNonNegative(range.least);
}

/// Whether `lhs + margin <= rhs` for every pair of elements.
static bool staysUnder(Value lhs, Value rhs, int64_t margin) {
  IndexRange low = rangeOf(lhs), high = low ? rangeOf(rhs) : low;
  return high && provablyAtMost(low.greatest + margin, high.least);
}

static Value decideComparison(CompareOp op, RuleBuilder &b) {
  using enum Predicate;
  Predicate predicate = op.getPredicate();
  Value lhs = op.getLhs(), rhs = op.getRhs();
  if (predicate == Gt || predicate == Le)
    std::swap(lhs, rhs);
  // It now asks whether `lhs < rhs`, or the opposite.
  bool asksIfLess = predicate == Lt || predicate == Gt;
  if (predicate == Eq || predicate == Ne)
    return staysUnder(lhs, rhs, 1) || staysUnder(rhs, lhs, 1)
               ? b.splatLike(op, predicate == Ne)
               : Value();
  if (staysUnder(lhs, rhs, 1))
    return b.splatLike(op, asksIfLess);
  return staysUnder(rhs, lhs, 0) ? b.splatLike(op, !asksIfLess) : Value();
}

static Value decideClamp(BinaryOp op, RuleBuilder &) {
  bool isMax = op.getKind() == BinaryKind::Max;
  if (!isMax && op.getKind() != BinaryKind::Min)
    return {};
  Value lhs = op.getLhs(), rhs = op.getRhs();
  if (staysUnder(lhs, rhs, 0))
    return isMax ? rhs : lhs;
  return staysUnder(rhs, lhs, 0) ? (isMax ? lhs : rhs) : Value();
}

/// Looking an index up among the positions only checks it.
static Value dropIndexCheck(GatherOp op, RuleBuilder &) {
  if (!op.getSource().getDefiningOp<IotaOp>())
    return {};
  Value index = op.getIndices().front();
  return isNonNegative(index) && provablyAtMost(rangeOf(index).greatest + 1,
                                                shapeOf(op.getSource()).front())
             ? index
             : Value();
}

static Value dropRoundTrip(CastOp op, RuleBuilder &b) {
  auto narrow = op.getInput().getDefiningOp<CastOp>();
  if (!narrow || !elementTypeOf(narrow).isInteger(32) ||
      narrow.getInput().getType() != op.getType())
    return {};
  Value index = narrow.getInput();
  return isNonNegative(index) &&
                 provablyAtMost(rangeOf(index).greatest, b.size(INT32_MAX))
             ? index
             : Value();
}

void addIndexRangeRules(RuleSet &rules) {
  rules.add(decideComparison, decideClamp, dropIndexCheck, dropRoundTrip);
}

} // namespace raddle::raising
