// The rules of the operations that take no tensor.

#include "dialects/graph/Ops.h"

namespace raddle::graph {

Signature SplatOp::getSignature() {
  return Signature::parallelOver(shapeOf(*this));
}
Signature ConstantOp::getSignature() {
  return Signature::parallelOver(shapeOf(*this));
}
Signature WeightOp::getSignature() {
  return Signature::parallelOver(shapeOf(*this));
}
Signature IotaOp::getSignature() {
  return Signature::parallelOver(shapeOf(*this));
}
Signature SizeOp::getSignature() { return {}; }

OpFoldResult SplatOp::fold(FoldAdaptor) { return getValue(); }
OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

LogicalResult SplatOp::verify() {
  if (getValue().getType() != getType().getElementType())
    return emitOpError("has a value of type ") << getValue().getType();
  return success();
}

LogicalResult ConstantOp::verify() {
  ShapedType held = getValue().getType();
  if (TensorType::get(constantShape(getContext(), held.getShape()),
                      held.getElementType()) != getType().getReplicated())
    return emitOpError("has a value of type ") << held;
  return success();
}

LogicalResult WeightOp::verify() {
  if (!getType().getStaticShape())
    return emitOpError("must have a constant shape");
  if (std::ssize(getStrides()) != getType().getRank())
    return emitOpError("must have one stride for each dimension");
  return success();
}

LogicalResult IotaOp::verify() {
  if (getType().getRank() != 1 || !getType().getElementType().isInteger(64))
    return emitOpError("must give a vector of i64");
  return success();
}

LogicalResult SizeOp::verify() {
  if (!getType().getElementType().isInteger(64))
    return emitOpError("must give an i64");
  return success();
}

std::optional<double> splatValue(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  while (op && op->hasTrait<View>())
    op = op->getOperand(0).getDefiningOp();
  auto splat = dyn_cast_or_null<SplatOp>(op);
  if (!splat)
    return std::nullopt;
  if (auto real = dyn_cast<FloatAttr>(splat.getValue()))
    return real.getValueAsDouble();
  auto integer = cast<IntegerAttr>(splat.getValue());
  return integer.getValue().roundToDouble(
      !integer.getType().isUnsignedInteger() &&
      !integer.getType().isInteger(1));
}

} // namespace raddle::graph
