// Marks where a training step commits, and where its state may be saved.

#include "dialects/graph/Training.h"
#include "passes/stage/Passes.h"
#include "passes/stage/Stages.h"

namespace raddle {
#define GEN_PASS_DEF_PLACEHOOKSPASS
#include "passes/stage/Passes.h.inc"

namespace {
struct PlaceHooks : impl::PlaceHooksPassBase<PlaceHooks> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!graph::isTraining(module))
      return markAllAnalysesPreserved();
    SymbolTable symbols(module);
    DenseSet<Operation *> stateWriters;
    module.walk([&](plan::WriteOp write) {
      if (stage::isState(symbols.lookup<plan::VariableOp>(write.getVariable())))
        stateWriters.insert(write->getParentOp());
    });
    for (auto stage : module.getOps<plan::StageOp>())
      if (failed(placeIn(stage, symbols, stateWriters)))
        return signalPassFailure();
  }

  static LogicalResult placeIn(plan::StageOp stage, const SymbolTable &symbols,
                               const DenseSet<Operation *> &stateWriters) {
    plan::CallOp reporter, lastWriter;
    for (auto call : stage.getSteps().getOps<plan::CallOp>()) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      if (stateWriters.contains(callee))
        lastWriter = call;
      if (callee.getNumResults() == 0)
        continue;
      if (lastWriter)
        return lastWriter.emitOpError("writes state before the step commits");
      reporter = call;
    }
    if (!reporter)
      return stage.emitOpError("has no call that gives the step's outputs");

    ImplicitLocOpBuilder b(stage.getLoc(), stage.getContext());
    b.setInsertionPointAfter(reporter);
    plan::CommitOp::create(b);
    if (lastWriter)
      b.setInsertionPointAfter(lastWriter);
    plan::CheckpointOp::create(b);
    return success();
  }
};
} // namespace
} // namespace raddle
