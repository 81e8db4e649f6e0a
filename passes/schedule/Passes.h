// The passes that decide where a rank's tensors live, and when its steps run.

#ifndef RADDLE_PASSES_SCHEDULE_PASSES_H
#define RADDLE_PASSES_SCHEDULE_PASSES_H

#include "dialects/plan/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/schedule/Passes.h.inc"

/// Turns launches and collectives into ordered steps on buffers.
void buildSchedulePipeline(OpPassManager &passes);

} // namespace raddle

#endif // RADDLE_PASSES_SCHEDULE_PASSES_H
