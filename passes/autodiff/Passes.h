// The pass that gives a rank's program its backward part.

#ifndef RADDLE_PASSES_AUTODIFF_PASSES_H
#define RADDLE_PASSES_AUTODIFF_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace raddle {

#define GEN_PASS_DECL
#include "passes/autodiff/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "passes/autodiff/Passes.h.inc"

/// Gives `plan.collective` its gradient rule.
void registerCollectiveGradients(mlir::DialectRegistry &registry);

} // namespace raddle

#endif // RADDLE_PASSES_AUTODIFF_PASSES_H
