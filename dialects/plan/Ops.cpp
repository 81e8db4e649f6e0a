// Registers the plan dialect, and verifies its operations on tensors.

#include "dialects/plan/Ops.h"

#include "dialects/plan/Dialect.cpp.inc"
#include "dialects/plan/Enums.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/plan/Ops.cpp.inc"

namespace raddle::plan {

void PlanDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/plan/Ops.cpp.inc"
      >();
}

static YieldOp yieldOf(Block *body) {
  return body->empty() ? YieldOp() : dyn_cast<YieldOp>(body->back());
}

LogicalResult WeightOp::verify() {
  YieldOp yield = yieldOf(getBody());
  if (!yield || yield.getOperandTypes() != (*this)->getResultTypes())
    return emitOpError("must yield its own type");
  for (Operation &step : getBody()->without_terminator())
    if (!step.hasTrait<graph::View>() &&
        !isa<graph::WeightOp, graph::ConstantOp, graph::SplatOp,
             graph::ConcatOp, graph::CastOp>(step))
      return step.emitOpError("cannot be part of a recipe");
  return success();
}

LogicalResult KernelOp::verify() {
  if (!yieldOf(getBody()) || getYielded().empty())
    return emitOpError("must yield one or more tensors");
  for (Operation &op : getBody()->without_terminator())
    if (!isa<graph::FactoredOpInterface>(op) ||
        isa<graph::WeightOp, graph::ConstantOp>(op))
      return op.emitOpError("cannot be part of a kernel");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel =
      symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel)
    return emitOpError("names no kernel");
  if (!llvm::equal(kernel.getBody()->getArgumentTypes(), getOperandTypes()) ||
      !llvm::equal(kernel.getYielded().getTypes(), getResultTypes()))
    return emitOpError("does not have the types of its kernel");
  return success();
}

LogicalResult CollectiveOp::verify() {
  bool hasParts = getKind() != CollectiveKind::AllReduce;
  if (hasParts != getDim().has_value() || hasParts != bool(getPartExtentAttr()))
    return emitOpError(hasParts ? "needs" : "takes no")
           << " dimension and part extent";
  Shape expected(graph::shapeOf(getInput()));
  if (hasParts) {
    if (failed(graph::verifyDim(*this, getInput(), *getDim())) ||
        failed(graph::verifyDim(*this, getResult(), *getDim())))
      return failure();
    expected[*getDim()] = getType().getDim(*getDim());
  }
  if (!getType().getShape().equals(expected))
    return emitOpError("changes a dimension that it does not exchange");
  return graph::verifySameElementType(*this, {getInput(), getResult()});
}

} // namespace raddle::plan
