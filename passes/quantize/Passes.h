// The passes behind `--quantize`.

#ifndef RADDLE_PASSES_QUANTIZE_PASSES_H
#define RADDLE_PASSES_QUANTIZE_PASSES_H

#include "dialects/plan/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/quantize/Passes.h.inc"

} // namespace raddle

#endif // RADDLE_PASSES_QUANTIZE_PASSES_H
