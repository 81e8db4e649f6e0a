// The passes that group operations into kernels.

include "mlir/Pass/PassBase.td"

def FusePass : Pass<"raddle-fuse", "mlir::ModuleOp"> {
  let summary = "Group a rank's operations into kernels";
  let description = [{
    Requires: unsharded tensors, stored weights, and no composites but attention
    and pointwise ones.
    Ensures: all arithmetic is in kernels, which the functions launch. Each tensor
    that is returned or written to a variable can have a buffer of its own.

    An operation joins the kernel of its users unless that would compute it
    many times over. Views cost nothing and join every kernel that reads them,
    and so do masks, which would be larger than what they are made from. A
    kernel has at most one matrix product, attention or running sum, and then
    everything after that is pointwise in it. Otherwise it may hold reductions,
    each of which is a sweep over a row. Nothing follows a scatter, a write to
    a cache, the parts of paged attention or attention's gradient.
  }];
  let options = [
    Option<"callsLibraries", "libraries", "bool", "false",
           "Give each call that cuBLASLt or cuDNN could take a kernel to itself">
  ];
  let dependentDialects = ["raddle::plan::PlanDialect"];
}

def PrepareMasksPass : Pass<"raddle-prepare-masks", "mlir::func::FuncOp"> {
  let summary = "Put attention masks in the form that cuDNN takes";
  let description = [{
    Marks attention that provably hides every later key as `plan.causal`. Any
    other mask becomes a finite bias, because cuDNN does not say what a wholly
    masked row gives, and a selection afterwards restores those rows. Attention
    that cuDNN cannot take is left alone.
  }];
}

def SplitKeysPass : Pass<"raddle-split-keys", "mlir::func::FuncOp"> {
  let summary = "Share the keys of paged attention among several tasks";
  let description = [{
    Ensures: each `graph.paged_attention` is a `graph.attention_parts` and a
    `graph.merge_parts`.

    One token has as few key-value heads as one, and a task for each would leave
    most of a chip idle. On the CPU the number of parts depends on the heads alone,
    so that a token's result is the same in any run. On a GPU it falls as the
    tokens grow in number.
  }];
  let options = [Option<"isForGpu", "gpu", "bool", "false", "Make enough parts to fill a GPU">];
}

def SplitSumsPass : Pass<"raddle-split-sums", "mlir::func::FuncOp"> {
  let summary = "Take long sums in stages, so that many tasks share each";
  let description = [{
    A task computes whole results. So a long sum with few results, such as a
    gradient's norm, would use one thread, and a sum of columns, such as a bias's
    gradient, would cross every row for each vector. Both become partial sums,
    stored in f32 at least, and the sum of those. The parts depend on the shape
    alone, so the result is the same on any number of threads. Inference is left
    alone, since there a row's sum must not depend on the size of its batch.
  }];
  let options = [Option<"always", "always", "bool", "false", "Split sums outside training too">];
  let dependentDialects = ["raddle::plan::PlanDialect"];
}
