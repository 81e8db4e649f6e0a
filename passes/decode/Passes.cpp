// The order of the passes that derive a step of generation.

#include "passes/decode/Passes.h"

#include "passes/raise/Passes.h"

void raddle::buildDecodePipeline(mlir::OpPassManager &modulePasses) {
  using mlir::func::FuncOp;
  modulePasses.addPass(createBindPromptPass());
  // With the inputs bound, padding and packed sequences fold out of the masks.
  modulePasses.addNestedPass<FuncOp>(createRecognizePass({.caps = true}));
  modulePasses.addNestedPass<FuncOp>(createSimplifyPass());
  modulePasses.addPass(createDeriveStepPass());
  modulePasses.addNestedPass<FuncOp>(createSimplifyPass());
}
