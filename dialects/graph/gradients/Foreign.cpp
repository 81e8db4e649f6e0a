// The gradients of the C library's functions, and of a plug-in's operators.

#include "dialects/graph/ForeignOps.h"
#include "dialects/graph/gradients/Rules.h"

#include <numbers>

namespace raddle::graph {

/// The derivative by the first operand, `x`, or else by the second.
static Value slopeOf(Builder &b, LibmOp op, bool byFirst) {
  using enum LibmKind;
  Value x = b.widen(op.getInputs().front()), y = b.widen(op);
  Value other = b.widen(op.getInputs().back());
  Value one = b.splatLike(x, 1), square = b.mul(x, x);
  auto negate = [&](Value value) { return b.unary(UnaryKind::Neg, value); };
  auto rsqrt = [&](Value value) { return b.unary(UnaryKind::Rsqrt, value); };
  switch (op.getKind()) {
  case Tan:
    return b.add(b.mul(y, y), one);
  case Asin:
    return rsqrt(b.sub(one, square));
  case Acos:
    return negate(rsqrt(b.sub(one, square)));
  case Atan:
    return b.div(one, b.add(square, one));
  case Sinh:
    return libm(b, Cosh, x);
  case Cosh:
    return libm(b, Sinh, x);
  case Asinh:
    return rsqrt(b.add(square, one));
  case Acosh:
    return rsqrt(b.sub(square, one));
  case Atanh:
    return b.div(one, b.sub(one, square));
  case Erfc:
    return b.mul(b.unary(UnaryKind::Exp, negate(square)),
                 -2 * std::numbers::inv_sqrtpi);
  case Atan2: {
    Value length = b.add(square, b.mul(other, other));
    return zeroUnless(b, b.compare(Predicate::Ne, length, b.splatLike(x, 0)),
                      b.div(byFirst ? other : negate(x), length));
  }
  case Hypot:
    return b.div(byFirst ? x : other, y);
  case Copysign:
    return byFirst
               ? zeroUnless(b, b.compare(Predicate::Ne, x, b.splatLike(x, 0)),
                            b.div(y, x))
               : b.splatLike(x, 0);
  default:
    throw BuildError(stringifyEnum(op.getKind()) +
                     " has no gradient rule; detach its result");
  }
}

static void pullBack(LibmOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  for (OpOperand &operand : op->getOpOperands())
    adjoints.add(operand.get(), [&] {
      return b.mul(b.widen(gradient),
                   slopeOf(b, op, operand.getOperandNumber() == 0));
    });
}

static void pullBack(CustomOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  if (!op.getGradient() || op.getIndex() != 0)
    throw BuildError(
        "its plug-in declares no gradient for " +
        (op.getIndex() == 0 ? "" : "result " + Twine(op.getIndex()) + " of ") +
        op.getName() + "; declare one, or detach the result");
  // The gradient goes last among the operands, and first among the arguments.
  SmallVector<Value> operands(op.getInputs());
  SmallVector<Attribute> arguments{
      b.getDenseI64ArrayAttr(std::ssize(operands))};
  llvm::append_range(arguments, op.getArguments());
  auto floats = llvm::filter_to_vector(operands, [](Value operand) {
    return isa<FloatType>(elementTypeOf(operand));
  });
  operands.push_back(gradient);
  ArrayAttr types =
      b.getTypeArrayAttr(llvm::to_vector(ValueRange(floats).getTypes()));
  for (auto [index, operand] : llvm::enumerate(floats))
    adjoints.add(operand, [&] {
      return CustomOp::create(b, operand.getType(), *op.getGradient(), operands,
                              b.getArrayAttr(arguments), types, index, "", "",
                              "", StringAttr());
    });
}

void attachForeignGradients(MLIRContext &context) {
  attachGradient<CustomOp, pullBack>(context);
  attachGradient<LibmOp, pullBack>(context);
}

} // namespace raddle::graph
