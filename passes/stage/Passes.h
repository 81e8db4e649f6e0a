// The passes that cut a rank's program into pipeline stages, and order its
// calls.

#ifndef RADDLE_PASSES_STAGE_PASSES_H
#define RADDLE_PASSES_STAGE_PASSES_H

#include "dialects/plan/Routines.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/stage/Passes.h.inc"

} // namespace raddle

#endif // RADDLE_PASSES_STAGE_PASSES_H
