// Identities that change no result, but for the sign of a zero. Powers become
// what PyTorch computes for them.

#include "passes/raise/simplify/Families.h"

namespace raddle::raising {

static int constness(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return isa_and_present<SplatOp>(op) ? 2 : isa_and_present<BroadcastOp>(op);
}

/// Splats go on the right, and failing that broadcasts.
static Value orderOperands(BinaryOp op, RuleBuilder &b) {
  using enum BinaryKind;
  if (llvm::is_contained({Sub, Div, Rem, Pow}, op.getKind()) ||
      constness(op.getLhs()) <= constness(op.getRhs()))
    return {};
  return b.binary(op.getKind(), op.getRhs(), op.getLhs());
}

static Value applyIdentityElement(BinaryOp op, RuleBuilder &) {
  std::optional<double> constant = splatValue(op.getRhs());
  if (!constant)
    return {};
  Value x = op.getLhs(), splat = op.getRhs();
  Type type = elementTypeOf(op);
  bool isZero = *constant == 0, isOne = *constant == 1;
  bool isTrue = type.isInteger(1) && !isZero;
  switch (op.getKind()) {
  case BinaryKind::Add:
  case BinaryKind::Sub:
  case BinaryKind::Xor:
    return isZero ? x : Value();
  case BinaryKind::Mul:
    // A float times zero may be NaN.
    return isOne ? x : isZero && type.isInteger() ? splat : Value();
  case BinaryKind::Div:
  case BinaryKind::Pow:
    return isOne ? x : Value();
  case BinaryKind::And:
    return isTrue ? x : isZero ? splat : Value();
  case BinaryKind::Or:
    return isZero ? x : isTrue ? splat : Value();
  default:
    return {};
  }
}

static Value dropRepeatedOperand(BinaryOp op, RuleBuilder &) {
  using enum BinaryKind;
  bool isIdempotent = llvm::is_contained({And, Or, Min, Max}, op.getKind());
  return isIdempotent && op.getLhs() == op.getRhs() ? op.getLhs() : Value();
}

static Value expandPower(BinaryOp op, RuleBuilder &b) {
  if (op.getKind() != BinaryKind::Pow)
    return {};
  std::optional<double> exponent = splatValue(op.getRhs());
  Value x = op.getLhs();
  if (exponent == 2)
    return b.mul(x, x);
  if (exponent == 3)
    return b.mul(b.mul(x, x), x);
  if (exponent == 0.5)
    return b.unary(UnaryKind::Sqrt, x);
  if (exponent == -0.5)
    return b.unary(UnaryKind::Rsqrt, x);
  if (exponent == -1 && isa<FloatType>(elementTypeOf(x)))
    return b.div(b.splatLike(x, 1), x);
  return {};
}

static Value formReciprocalRoot(BinaryOp op, RuleBuilder &b) {
  UnaryOp root = definedBy(op.getRhs(), UnaryKind::Sqrt);
  if (op.getKind() != BinaryKind::Div || !root || splatValue(op.getLhs()) != 1)
    return {};
  return b.unary(UnaryKind::Rsqrt, root.getInput());
}

static Value cancelNegations(UnaryOp op, RuleBuilder &) {
  if (op.getKind() != UnaryKind::Neg && op.getKind() != UnaryKind::Not)
    return {};
  UnaryOp inner = definedBy(op.getInput(), op.getKind());
  return inner ? inner.getInput() : Value();
}

static Value decideSelect(SelectOp op, RuleBuilder &b) {
  if (std::optional<double> condition = splatValue(op.getCondition()))
    return *condition != 0 ? op.getOnTrue() : op.getOnFalse();
  if (op.getOnTrue() == op.getOnFalse())
    return op.getOnTrue();
  if (UnaryOp negation = definedBy(op.getCondition(), UnaryKind::Not))
    return b.select(negation.getInput(), op.getOnFalse(), op.getOnTrue());
  return {};
}

/// Whether every value of `from` is one of `to`.
static bool isLossless(Type from, Type to) {
  if (from.isInteger(1))
    return true;
  return from.isInteger() == to.isInteger() && !to.isUnsignedInteger() &&
         from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth();
}

static Value composeCasts(CastOp op, RuleBuilder &b) {
  if (op.getInput().getType() == op.getType())
    return op.getInput();
  auto inner = op.getInput().getDefiningOp<CastOp>();
  if (!inner)
    return {};
  if (!isLossless(elementTypeOf(inner.getInput()), elementTypeOf(inner)))
    return b.decline("the first cast rounds");
  return b.cast(inner.getInput(), elementTypeOf(op));
}

static Value dropUnitReduction(ReduceOp op, RuleBuilder &) {
  return op.getInput().getType() == op.getType() ? op.getInput() : Value();
}

void addAlgebraRules(RuleSet &rules) {
  rules.add(orderOperands, applyIdentityElement, dropRepeatedOperand,
            expandPower, formReciprocalRoot, cancelNegations, decideSelect,
            composeCasts, dropUnitReduction);
}

} // namespace raddle::raising
