// The passes that give a model in training its state and its optimizer.

#ifndef RADDLE_PASSES_TRAIN_PASSES_H
#define RADDLE_PASSES_TRAIN_PASSES_H

#include "dialects/plan/Routines.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/train/Passes.h.inc"

} // namespace raddle

#endif // RADDLE_PASSES_TRAIN_PASSES_H
