// The passes that give a model in training its state and its optimizer.

include "mlir/Pass/PassBase.td"

def FormVariablesPass : Pass<"raddle-form-variables", "mlir::ModuleOp"> {
  let summary = "Hold a rank's part of the model's state in variables";
  let description = [{
    Requires: one rank's forward program, in training. Ensures: no `graph.weight`
    is a state tensor, and `@main` returns nothing: its loss is a `plan.loss`, and
    its other results wait in variables until the step commits.

    A tensor that is read only in slices that partition it becomes one variable
    for each of this rank's slices. One that trains has a master of at least 32
    bits, which ZeRO shards further. The model reads a working copy if the master
    has another type or is sharded, except that `zero=3` gathers at each use.
  }];
  let dependentDialects = ["::raddle::plan::PlanDialect"];
}

def AddOptimizerPass : Pass<"raddle-add-optimizer", "mlir::ModuleOp"> {
  let summary = "Accumulate and reduce the gradients, and update the state";
  let description = [{
    Requires: differentiated chunks. Ensures: no `plan.loss` or `plan.gradient`,
    and each stage has the functions that surround its chunks in a step.

    A gradient is summed over the microbatches, over every mesh axis along which
    its weight is replicated, and over the stages that share the weight. The
    first exchange starts in the backward pass, as soon as the sum is complete.
  }];
  let options = [Option<"optimizer", "optimizer", "std::string", "\"adamw\"", "sgd or adamw">];
  let dependentDialects = ["::raddle::plan::PlanDialect"];
}
