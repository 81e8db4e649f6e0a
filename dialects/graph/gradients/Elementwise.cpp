// The gradients of elementwise operations. At a kink they are PyTorch's.

#include "dialects/graph/gradients/Rules.h"

#include <numbers>

namespace raddle::graph {

static Value compareToZero(Builder &b, Predicate predicate, Value x) {
  return b.compare(predicate, x, b.splatLike(x, 0));
}

static Value unaryGradient(Builder &b, UnaryOp op, Value gradient) {
  using enum UnaryKind;
  Value g = b.widen(gradient), x = b.widen(op.getInput()), y = b.widen(op);
  Value one = b.splatLike(g, 1);
  switch (op.getKind()) {
  case Neg:
    return b.unary(Neg, gradient);
  case Abs: {
    Value ifNotNegative = zeroUnless(b, compareToZero(b, Predicate::Gt, x), g);
    Value isNegative = compareToZero(b, Predicate::Lt, x);
    return b.select(isNegative, b.unary(Neg, g), ifNotNegative);
  }
  case Exp:
    return b.mul(g, y);
  case Expm1:
    return b.mul(g, b.add(y, one));
  case Log:
    return b.div(g, x);
  case Log1p:
    return b.div(g, b.add(x, one));
  case Sqrt:
    return b.div(g, b.mul(y, 2.0));
  case Rsqrt:
    return b.mul(g, b.mul(b.mul(b.mul(y, y), y), -0.5));
  case Tanh:
    return b.mul(g, b.sub(one, b.mul(y, y)));
  case Sigmoid:
    return b.mul(g, b.mul(y, b.sub(one, y)));
  case Erf:
    return b.mul(g, b.mul(b.unary(Exp, b.unary(Neg, b.mul(x, x))),
                          2 * std::numbers::inv_sqrtpi));
  case Sin:
    return b.mul(g, b.unary(Cos, x));
  case Cos:
    return b.mul(g, b.unary(Neg, b.unary(Sin, x)));
  case Not:
  case Floor:
  case Ceil:
  case Round:
    break;
  }
  return b.splatLike(g, 0);
}

static void pullBack(UnaryOp op, Value gradient, Adjoints &adjoints) {
  adjoints.add(op.getInput(),
               [&] { return unaryGradient(adjoints.b, op, gradient); });
}

/// Zero to a power does not vary with the power, nor a power of zero with the
/// base, though the formulas give NaN there.
static Value powerGradient(Builder &b, BinaryOp op, Value g, bool ofBase) {
  Value base = b.widen(op.getLhs()), power = b.widen(op.getRhs());
  if (ofBase) {
    Value lower = b.binary(BinaryKind::Pow, base, b.add(power, -1.0));
    Value term = b.mul(g, b.mul(power, lower));
    return zeroUnless(b, compareToZero(b, Predicate::Ne, power), term);
  }
  Value logarithm = b.unary(UnaryKind::Log, base);
  Value term = b.mul(g, b.mul(b.widen(op), logarithm));
  Value hasBase = compareToZero(b, Predicate::Ne, base);
  Value varies =
      b.binary(BinaryKind::Or, hasBase, compareToZero(b, Predicate::Lt, power));
  return zeroUnless(b, varies, term);
}

static Value binaryGradient(Builder &b, BinaryOp op, Value gradient,
                            bool ofLhs) {
  using enum BinaryKind;
  Value own = op->getOperand(ofLhs ? 0 : 1);
  Value other = op->getOperand(ofLhs ? 1 : 0);
  auto negate = [&](Value x) { return b.unary(UnaryKind::Neg, x); };
  switch (op.getKind()) {
  case Add:
    return gradient;
  case Sub:
    return ofLhs ? gradient : negate(gradient);
  case Mul:
    return b.mul(gradient, other);
  case Div: {
    if (ofLhs)
      return b.div(gradient, other);
    Value g = b.widen(gradient), quotient = b.widen(op);
    return negate(b.mul(g, b.div(quotient, b.widen(own))));
  }
  case Rem: {
    if (ofLhs)
      return gradient;
    Value dividend = b.widen(other), multiple = b.sub(dividend, b.widen(op));
    Value count = b.unary(UnaryKind::Round, b.div(multiple, b.widen(own)));
    return negate(b.mul(b.widen(gradient), count));
  }
  case Pow:
    return powerGradient(b, op, b.widen(gradient), ofLhs);
  case Min:
  case Max: {
    Value ties = b.compare(Predicate::Eq, own, other);
    Value share = b.select(ties, b.mul(gradient, 0.5), gradient);
    Value loses = b.compare(op.getKind() == Max ? Predicate::Lt : Predicate::Gt,
                            own, other);
    return b.select(loses, b.splatLike(share, 0), share);
  }
  case And:
  case Or:
  case Xor:
    break;
  }
  return b.splatLike(gradient, 0);
}

static void pullBack(BinaryOp op, Value gradient, Adjoints &adjoints) {
  for (bool ofLhs : {true, false})
    adjoints.add(op->getOperand(ofLhs ? 0 : 1), [&] {
      return binaryGradient(adjoints.b, op, gradient, ofLhs);
    });
}

static void pullBack(SelectOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  adjoints.add(op.getOnTrue(),
               [&] { return zeroUnless(b, op.getCondition(), gradient); });
  adjoints.add(op.getOnFalse(), [&] {
    return b.select(op.getCondition(), b.splatLike(gradient, 0), gradient);
  });
}

static void pullBack(CastOp op, Value gradient, Adjoints &adjoints) {
  adjoints.add(op.getInput(), [&] { return gradient; });
}

void attachElementwiseGradients(MLIRContext &context) {
  attachGradient<UnaryOp, pullBack>(context);
  attachGradient<BinaryOp, pullBack>(context);
  attachGradient<SelectOp, pullBack>(context);
  attachGradient<CastOp, pullBack>(context);
}

} // namespace raddle::graph
