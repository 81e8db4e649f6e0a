// The rules of sorting, and of the products of a mixture of experts.

#include "dialects/graph/RoutingOps.h"

#include "dialects/graph/Builder.h"

#define GET_OP_CLASSES
#include "dialects/graph/RoutingOps.cpp.inc"

namespace raddle::graph {

void registerRoutingOps(GraphDialect &dialect) {
  RegisteredOperationName::insert<ArgsortOp>(dialect);
  RegisteredOperationName::insert<RoutedMatmulOp>(dialect);
  RegisteredOperationName::insert<GroupedMatmulOp>(dialect);
  RegisteredOperationName::insert<GroupedOuterOp>(dialect);
}

LogicalResult ArgsortOp::verify() {
  if (elementTypeOf(getInput()).isInteger(1))
    return emitOpError("is not defined on booleans");
  return success();
}

static LogicalResult verifyProduct(Operation *op) {
  if (!isa<FloatType>(elementTypeOf(op->getOperand(0))))
    return op->emitOpError("multiplies only floats");
  if (!elementTypeOf(op->getOperand(2)).isInteger(64))
    return op->emitOpError("needs a last operand of type i64");
  return verifySameElementType(op, op->getOperands().take_front(2));
}

LogicalResult RoutedMatmulOp::verify() { return verifyProduct(*this); }
LogicalResult GroupedMatmulOp::verify() { return verifyProduct(*this); }
LogicalResult GroupedOuterOp::verify() { return verifyProduct(*this); }

ExpertOrder::ExpertOrder(Builder &b, Value experts, Size expertCount) {
  Size count = typeOf(experts).getNumElements();
  Value named = b.reshape(experts, count), none = b.sizeValue(expertCount);
  keys = b.select(b.compare(Predicate::Lt, named, b.splatLike(named, 0)), none,
                  b.binary(BinaryKind::Min, named, none));
  rows = ArgsortOp::create(b, keys, /*descending=*/false);
  places = b.scatter(b.splatLike(rows, 0), rows, 0, b.iota(count),
                     /*accumulates=*/false);
  Value isNoLater =
      b.compare(Predicate::Le, keys, b.iota({expertCount, count}, 0));
  ends = b.squeeze(
      b.reduce(ReduceKind::Sum, b.cast(isNoLater, b.getI64Type()), 1), 1);
}

Value RoutedMatmulOp::decompose(Builder &b) {
  ArrayRef<Size> matrices = shapeOf(getRhs());
  ExpertOrder order(b, getExperts(), matrices[0]);
  Value rows = b.reshape(getLhs(), {shapeOf(order.rows)[0], matrices[1]});
  Value sorted = GroupedMatmulOp::create(
      b, b.gather(rows, order.rows, 0, /*wraps=*/false), getRhs(), order.ends);
  return b.reshape(b.gather(sorted, order.places, 0, /*wraps=*/false),
                   shapeOf(*this));
}

} // namespace raddle::graph
