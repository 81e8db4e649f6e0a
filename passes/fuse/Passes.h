// The passes that group operations into kernels.

#ifndef RADDLE_PASSES_FUSE_PASSES_H
#define RADDLE_PASSES_FUSE_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/fuse/Passes.h.inc"

} // namespace raddle

#endif // RADDLE_PASSES_FUSE_PASSES_H
