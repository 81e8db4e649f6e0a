// Registers the plan dialect, and verifies its operations on tensors.

#include "dialects/plan/Ops.h"

#include "dialects/graph/TrainingOps.h"
#include "dialects/plan/QuantizedOps.h"
#include "dialects/plan/Routines.h"
#include "dialects/plan/Steps.h"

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
  registerStepOps(*this);
  registerRoutineOps(*this);
  registerQuantizedOps(*this);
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
             graph::ConcatOp, graph::CastOp, QuantizeOp, RowRangesOp>(step))
      return step.emitOpError("cannot be part of a recipe");
  return success();
}

LogicalResult KernelOp::verify() {
  if (!yieldOf(getBody()) || getYielded().empty())
    return emitOpError("must yield one or more tensors");
  for (Operation &op : getBody()->without_terminator())
    if (!isa<graph::FactoredOpInterface, graph::AttentionGradientOp>(op) ||
        isa<graph::WeightOp, graph::ConstantOp, QuantizeOp, RowRangesOp>(op))
      return op.emitOpError("cannot be part of a kernel");
  return success();
}

LogicalResult verifyKernelUse(Operation *op, FlatSymbolRefAttr name,
                              ValueRange inputs, ValueRange outputs,
                              SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(op, name);
  if (!kernel)
    return op->emitOpError("names no kernel");
  if (!llvm::equal(kernel.getBody()->getArgumentTypes(), inputs.getTypes()) ||
      !llvm::equal(kernel.getYielded().getTypes(), outputs.getTypes()))
    return op->emitOpError("does not have the types of its kernel");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyKernelUse(*this, getKernelAttr(), getInputs(), getOutputs(),
                         symbols);
}

LogicalResult verifyExchange(Operation *op, CollectiveKind kind, Value input,
                             Value output, std::optional<uint64_t> dim,
                             Size partExtent) {
  bool hasParts = kind == CollectiveKind::AllGather ||
                  kind == CollectiveKind::ReduceScatter;
  if (hasParts != dim.has_value() || hasParts != bool(partExtent))
    return op->emitOpError(hasParts ? "needs" : "takes no")
           << " dimension and part extent";
  Shape expected(graph::shapeOf(input));
  if (hasParts) {
    if (failed(graph::verifyDim(op, input, *dim)) ||
        failed(graph::verifyDim(op, output, *dim)))
      return failure();
    expected[*dim] = graph::shapeOf(output)[*dim];
  }
  if (!graph::shapeOf(output).equals(expected))
    return op->emitOpError("changes a dimension that it does not exchange");
  return graph::verifySameElementType(op, {input, output});
}

LogicalResult CollectiveOp::verify() {
  return verifyExchange(*this, getKind(), getInput(), getResult(), getDim(),
                        getPartExtentAttr());
}

} // namespace raddle::plan
