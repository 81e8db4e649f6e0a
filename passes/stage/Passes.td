// The passes that cut a rank's program into pipeline stages, and order its calls.

include "mlir/Pass/PassBase.td"

def FormCachesPass : Pass<"raddle-form-caches", "mlir::ModuleOp"> {
  let summary = "Hold a rank's keys and values in variables";
  let description = [{
    Requires: one rank's program. Ensures: each `graph.cached_attention` is two
    writes, in place, to variables of its own, and a `graph.paged_attention`.
  }];
  let dependentDialects = ["::raddle::plan::PlanDialect"];
}

def CutStagesPass : Pass<"raddle-cut-stages", "mlir::ModuleOp"> {
  let summary = "Make a function of each chunk of the pipeline";
  let description = [{
    Requires: one rank's forward program. Ensures, for a model that trains or has
    stages or microbatches: `@main` is only a declaration of the plan's ports,
    and the work is in `@chunk_0`, `@chunk_1` and so on.

    An operation goes to the chunk in which it stands. Weights, views and what
    follows from the inputs alone are copied to the chunks that use them. Any
    other tensor is handed from chunk to chunk, up to its last use.
  }];
  let dependentDialects = ["::raddle::plan::PlanDialect"];
}

def OrderCallsPass : Pass<"raddle-order-calls", "mlir::ModuleOp"> {
  let summary = "List the calls that each stage makes in one run";
  let description = [{
    Requires: chunks. Ensures: a `plan.stage` for each stage. In training, a
    stage alternates between forward and backward parts once the pipeline is
    full, so it keeps the activations of few microbatches.
  }];
  let dependentDialects = ["::raddle::plan::PlanDialect"];
}

def PlaceHooksPass : Pass<"raddle-place-hooks", "mlir::ModuleOp"> {
  let summary = "Mark where a training step commits, and where it may be saved";
  let description = [{
    The commit follows the call that gives the step's outputs, and the checkpoint
    follows the last call that writes state. State that is written before the
    commit is an error, since a step that failed could not be undone.
  }];
  let dependentDialects = ["::raddle::plan::PlanDialect"];
}
