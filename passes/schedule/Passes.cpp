// The order of the scheduling passes.

#include "passes/schedule/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace raddle {

void buildSchedulePipeline(OpPassManager &passes) {
  passes.addNestedPass<func::FuncOp>(createOrderStepsPass());
  passes.addNestedPass<func::FuncOp>(createPlanBuffersPass());
  passes.addPass(createMarkInPlacePass());
  passes.addNestedPass<func::FuncOp>(createRollRepeatsPass());
}

} // namespace raddle
