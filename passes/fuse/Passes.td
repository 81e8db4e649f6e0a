// The pass that groups operations into kernels.

include "mlir/Pass/PassBase.td"

def FusePass : Pass<"raddle-fuse", "mlir::ModuleOp"> {
  let summary = "Group a rank's operations into kernels";
  let description = [{
    Requires: unsharded tensors, stored weights, and no composite but attention.
    Ensures: each function holds only weights, launches, collectives and
    requirements, and returns distinct results of launches or collectives.

    An operation joins the kernel of its users unless that would compute it
    many times over. Views cost nothing and join every kernel that reads them,
    and so do masks, which would be larger than what they are made from. A
    kernel has at most one matrix product, attention or running sum, and then
    everything after that is pointwise in it. Otherwise it may hold reductions,
    each of which is a sweep over a row.
  }];
  let dependentDialects = ["raddle::plan::PlanDialect"];
}
