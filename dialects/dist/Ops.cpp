// The dist dialect, and the verifiers of its operations.

#include "dialects/dist/Layout.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/dist/Dialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/dist/Attributes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/dist/Ops.cpp.inc"

namespace raddle::dist {

void DistDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/dist/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/dist/Ops.cpp.inc"
      >();
}

using Kinds = std::initializer_list<Layout::Kind>;
constexpr Kinds kPartial = {Layout::PartialSum, Layout::PartialMax};

/// Checks that `op` goes from one of the kinds `from` to one of the kinds `to`
/// along its axis, and changes nothing else.
static LogicalResult verifyChange(Operation *op, StringAttr axis, Kinds from,
                                  Kinds to) {
  MeshAttr mesh = getMesh(op);
  if (!mesh || mesh.getExtent(axis) == 0)
    return op->emitOpError() << "is over " << axis << ", which the module's "
                             << kMeshAttr << " lacks";
  Type input = op->getOperand(0).getType(), result = op->getResult(0).getType();
  Layout before = layoutOf(input, axis), after = layoutOf(result, axis);
  if (withLayout(input, axis, after) != result)
    return op->emitOpError() << "may change only the layout over " << axis;
  for (Type side : {input, result}) {
    ArrayRef<graph::SplitAttr> splits =
        cast<graph::TensorType>(side).getSplits();
    for (auto [outer, inner] :
         llvm::zip(splits, llvm::drop_begin(splits, !splits.empty())))
      if (outer.getAxis() == axis && inner.getDim() == outer.getDim())
        return op->emitOpError()
               << "changes dimension " << outer.getDim()
               << ", which the inner axis " << inner.getAxis() << " splits";
  }
  if (!llvm::is_contained(from, before.kind))
    return op->emitOpError() << "cannot take an operand that is "
                             << before.str() << " over " << axis;
  if (!llvm::is_contained(to, after.kind))
    return op->emitOpError() << "cannot give a result that is " << after.str()
                             << " over " << axis;
  return success();
}

LogicalResult ReshardOp::verify() {
  return verifyChange(*this, getAxisAttr(),
                      {Layout::Replicated, Layout::Split, Layout::PartialSum,
                       Layout::PartialMax},
                      {Layout::Replicated, Layout::Split, Layout::PartialSum});
}

LogicalResult AllReduceOp::verify() {
  return verifyChange(*this, getAxisAttr(), kPartial, {Layout::Replicated});
}

LogicalResult AllGatherOp::verify() {
  return verifyChange(*this, getAxisAttr(), {Layout::Split},
                      {Layout::Replicated});
}

LogicalResult ReduceScatterOp::verify() {
  return verifyChange(*this, getAxisAttr(), kPartial, {Layout::Split});
}

LogicalResult KeepShardOp::verify() {
  return verifyChange(*this, getAxisAttr(), {Layout::Replicated},
                      {Layout::Split});
}

LogicalResult MakePartialOp::verify() {
  return verifyChange(*this, getAxisAttr(), {Layout::Replicated},
                      {Layout::PartialSum});
}

} // namespace raddle::dist
