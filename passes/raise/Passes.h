// The passes that bring a graph to its normal form, and out of it.

#ifndef RADDLE_PASSES_RAISE_PASSES_H
#define RADDLE_PASSES_RAISE_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace raddle {

#define GEN_PASS_DECL
#include "passes/raise/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "passes/raise/Passes.h.inc"

/// Takes a module as any exporter spelled it to one graph of composites.
void buildRaisePipeline(mlir::OpPassManager &modulePasses);

} // namespace raddle

#endif // RADDLE_PASSES_RAISE_PASSES_H
