// The passes that derive a step of generation from a model's forward graph.

#ifndef RADDLE_PASSES_DECODE_PASSES_H
#define RADDLE_PASSES_DECODE_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/decode/Passes.h.inc"

/// Takes a raised language model to one program for prefill and decode.
void buildDecodePipeline(mlir::OpPassManager &modulePasses);

} // namespace raddle

#endif // RADDLE_PASSES_DECODE_PASSES_H
