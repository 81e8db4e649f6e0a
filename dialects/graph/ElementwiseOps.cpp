// The rules of the elementwise operations.

#include "dialects/graph/Ops.h"

namespace raddle::graph {

using OperandSets = decltype(Signature::linearIn);

OperandSets linearOperands(UnaryKind kind) {
  return kind == UnaryKind::Neg ? OperandSets{{0}} : OperandSets{};
}

OperandSets linearOperands(BinaryKind kind, Type elementType) {
  switch (kind) {
  case BinaryKind::Add:
  case BinaryKind::Sub:
    return {{0, 1}};
  case BinaryKind::Mul:
    return {{0}, {1}};
  case BinaryKind::Div:
    return isa<FloatType>(elementType) ? OperandSets{{0}} : OperandSets{};
  default:
    return {};
  }
}

bool accepts(UnaryKind kind, Type elementType) {
  if (kind == UnaryKind::Not)
    return isa<IntegerType>(elementType);
  if (kind == UnaryKind::Neg || kind == UnaryKind::Abs)
    return !elementType.isInteger(1);
  return isa<FloatType>(elementType);
}

bool accepts(BinaryKind kind, Type elementType) {
  if (kind == BinaryKind::And || kind == BinaryKind::Or ||
      kind == BinaryKind::Xor)
    return isa<IntegerType>(elementType);
  return !elementType.isInteger(1);
}

LogicalResult UnaryOp::verify() {
  if (!accepts(getKind(), elementTypeOf(getInput())))
    return emitOpError() << stringifyEnum(getKind()) << " is not defined on "
                         << elementTypeOf(getInput());
  return success();
}

LogicalResult BinaryOp::verify() {
  if (!accepts(getKind(), elementTypeOf(getLhs())))
    return emitOpError() << stringifyEnum(getKind()) << " is not defined on "
                         << elementTypeOf(getLhs());
  return verifySameElementType(*this, getOperands());
}

LogicalResult CompareOp::verify() {
  return verifySameElementType(*this, getOperands());
}

LogicalResult SelectOp::verify() {
  if (!elementTypeOf(getCondition()).isInteger(1))
    return emitOpError("needs a boolean condition");
  return verifySameElementType(*this, {getOnTrue(), getOnFalse()});
}

Signature CastOp::getSignature() {
  Signature signature = *Signature::match("... -> ...", getInput().getType());
  signature.flopsPerPoint = 1;
  return signature;
}

} // namespace raddle::graph
