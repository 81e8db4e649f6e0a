// The order of the passes that raise a graph.

#include "passes/raise/Passes.h"

void raddle::buildRaisePipeline(mlir::OpPassManager &modulePasses) {
  mlir::OpPassManager &passes = modulePasses.nest<mlir::func::FuncOp>();
  // A view that sinks part of the way through a composite would hide it.
  passes.addPass(createSimplifyPass({.keepLayouts = true}));
  passes.addPass(createRecognizePass());
  passes.addPass(createSimplifyPass());
}
