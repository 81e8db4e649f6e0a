// The plan dialect's operations on buffers.

#ifndef RADDLE_DIALECTS_PLAN_STEPS_H
#define RADDLE_DIALECTS_PLAN_STEPS_H

#include "dialects/graph/ControlOps.h"
#include "dialects/plan/Routines.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#define GET_OP_CLASSES
#include "dialects/plan/Steps.h.inc"

namespace raddle::plan {

/// Part of the dialect's initialization.
void registerStepOps(PlanDialect &dialect);

/// The checks that a step shares with its form on tensors.
LogicalResult verifyKernelUse(Operation *op, FlatSymbolRefAttr name,
                              ValueRange inputs, ValueRange outputs,
                              SymbolTableCollection &symbols);
LogicalResult verifyExchange(Operation *op, CollectiveKind kind, Value input,
                             Value output, std::optional<uint64_t> dim,
                             Size partExtent);

inline bool isStep(Operation *op) {
  return isa<RunOp, StartOp, WaitOp, RepeatOp, SendOp, FillOp, PauseOp,
             BranchOp, IterateOp, graph::BindOp>(op);
}

/// What `step` adds to the number of collectives that are under way.
inline int collectivesStartedBy(Operation *step) {
  return isa<StartOp>(step) ? 1 : isa<WaitOp>(step) ? -1 : 0;
}

} // namespace raddle::plan

#endif // RADDLE_DIALECTS_PLAN_STEPS_H
