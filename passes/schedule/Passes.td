// The passes that decide where a rank's tensors live, and when its steps run.

include "mlir/Pass/PassBase.td"

def StoreWeightsPass : Pass<"raddle-store-weights", "mlir::func::FuncOp"> {
  let summary = "Choose the form in which the plan stores each weight";
  let description = [{
    Requires: one rank's graph. Ensures: every `graph.weight` and
    `graph.constant` is inside a `plan.weight`.

    Views, joins and casts that depend on no input move into the recipe, as long
    as that does not store more bytes. The right-hand side `[..., k, n]` of a
    matmul is padded with zeros and stored as `[..., ceil(n / w), k, w]`, in
    panels as wide as the processor's register tile. All its users read it
    through views, so a tied weight is stored once.
  }];
  let options = [Option<"targetName", "target", "std::string", "", "A value of `--cpu`, or a CUDA `--target`">];
  let dependentDialects = ["plan::PlanDialect"];
}

def ShareKernelsPass : Pass<"raddle-share-kernels", "mlir::ModuleOp"> {
  let summary = "Merge kernels that compute the same thing";
  let description = [{
    Names, locations and the order of operations and arguments do not count, so
    repeated layers generate their code once.
  }];
}

def OrderStepsPass : Pass<"raddle-order-steps", "mlir::func::FuncOp"> {
  let summary = "Order launches and collectives for little memory and much overlap";
  let description = [{
    Requires: fused kernels. The model's order stays, with two exceptions. A step
    that reads only inputs and weights runs when its result is needed. A
    collective, and a launch that frees as much memory as it takes, run as soon
    as they can. Nothing moves across a pause or a bind, and transfers keep their
    order.

    Two kinds of collective start in buckets of up to 32 MB, so that they overlap
    with the launches between. Those of weights start one bucket before they are
    needed. Those whose results go to variables, as gradients do, are waited for
    one bucket later.
  }];
}

def PlanBuffersPass : Pass<"raddle-plan-buffers", "mlir::func::FuncOp"> {
  let summary = "Give each tensor a buffer, and pack the buffers into an arena";
  let description = [{
    Requires: launches and collectives, whose distinct results are returned.
    Ensures: they are `plan.run`, `plan.start` and `plan.wait` steps, and buffers
    that are in use together never overlap, whatever the sizes. A collective is
    waited for when its result is needed; or, if it goes from the arena into a
    variable, when the next bucket starts. The packing is tight at
    `graph.example_sizes`. A tensor that is written to a variable is computed
    there, and one that outlasts the pause is `kept`. Like collectives that start
    side by side are joined. Each bind starts a new segment, packed by itself.
  }];
}

def MarkInPlacePass : Pass<"raddle-mark-in-place", "mlir::ModuleOp"> {
  let summary = "Mark the kernels that may store over what they read";
  let description = [{
    Requires: steps on buffers, not yet rolled up. Ensures: a kernel is `inPlace`
    if any step both reads and writes one variable with it.
  }];
}

def RollRepeatsPass : Pass<"raddle-roll-repeats", "mlir::func::FuncOp"> {
  let summary = "Roll repeated layers into `plan.repeat`";
  let description = [{
    Requires: steps on buffers. Finds consecutive runs of steps that differ only
    in their buffers.
  }];
}
