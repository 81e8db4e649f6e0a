// The order of the scheduling passes.

#include "passes/schedule/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace raddle {

void buildSchedulePipeline(OpPassManager &passes) {
  OpPassManager &onMain = passes.nest<func::FuncOp>();
  onMain.addPass(createOrderStepsPass());
  onMain.addPass(createPlanBuffersPass());
  onMain.addPass(createRollRepeatsPass());
}

} // namespace raddle
