// The passes that turn kernels into code.

#ifndef RADDLE_PASSES_CODEGEN_PASSES_H
#define RADDLE_PASSES_CODEGEN_PASSES_H

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/codegen/Passes.h.inc"

/// Leaves `module @code` in the LLVM dialect. `Target::named` reads `target`.
void buildCodegenPipeline(mlir::OpPassManager &passes, llvm::StringRef target);

} // namespace raddle

#endif // RADDLE_PASSES_CODEGEN_PASSES_H
