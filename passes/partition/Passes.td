// The passes that turn a sharded model into the program of one rank.

include "mlir/Pass/PassBase.td"

def VerifyShardingPass : Pass<"raddle-verify-sharding", "mlir::ModuleOp"> {
  let summary = "Check every operation's layouts against its signature";
  let description = [{
    Along each mesh axis, an operation must be replicated, split one of its
    factors in every tensor that has it, or pass partial sums through operands
    in which it is linear. Inputs and outputs must be replicated, except that
    the loss in training is a partial sum. So a missing reduction, or a bias that
    every rank adds, is an error.
  }];
}

def InsertCollectivesPass : Pass<"raddle-insert-collectives", "mlir::ModuleOp"> {
  let summary = "Choose the collectives that make each change of layout";
  let description = [{
    Ensures: no `dist.reshard`. Every change passes through the replicated
    tensor, which is built once for all the changes that need it.
  }];
  let dependentDialects = ["::raddle::dist::DistDialect"];
}

def FormReduceScatterPass : Pass<"raddle-form-reduce-scatter", "mlir::ModuleOp"> {
  let summary = "Skip the gather half of an all-reduce that is sharded next";
  let description = [{
    Requires: explicit collectives. Ensures: no `keep_shard` is the only user
    of an `all_reduce` over the same mesh axis.
  }];
  let dependentDialects = ["::raddle::dist::DistDialect"];
}

def LowerToRankPass : Pass<"raddle-lower-to-rank", "mlir::ModuleOp"> {
  let summary = "Rewrite a sharded model as the program that each rank runs";
  let description = [{
    Requires: explicit collectives and legal layouts. Ensures: no sharded type
    and no dist operation. Sizes may mention the rank's coordinates, and a split
    weight is a slice of the whole one.
  }];
  let dependentDialects = ["::raddle::plan::PlanDialect"];
}

def RouteTokensPass : Pass<"raddle-route-tokens", "mlir::ModuleOp"> {
  let summary = "Bring each row to its expert, once for a block of products";
  let description = [{
    Requires: one rank's program. Ensures: no `graph.routed_matmul`. Products whose
    rows name the same experts share one sort, become grouped products, and keep the
    work between them in sorted order. If the mesh has the axis `ep`, a rank reads
    only its slice of the experts, and rows go there and back by all-to-all.
  }];
  let dependentDialects = ["::raddle::plan::PlanDialect"];
}
