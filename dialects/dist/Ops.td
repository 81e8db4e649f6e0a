// Operations that change a tensor's layout along one mesh axis.

include "dialects/dist/Base.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Dist_Op<string mnemonic> : Op<Dist_Dialect, mnemonic, [Pure]> {
  let arguments = (ins Graph_Tensor:$input, StrAttr:$axis);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $input `over` $axis attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Dist_ReshardOp : Dist_Op<"reshard"> {
  let summary = "Any change of layout along `axis`, by means not yet chosen";
}

def Dist_AllReduceOp : Dist_Op<"all_reduce"> {
  let summary = "Completes a partial sum or maximum on every rank";
}

def Dist_AllGatherOp : Dist_Op<"all_gather"> {
  let summary = "Gives every rank the whole of a split tensor";
}

def Dist_ReduceScatterOp : Dist_Op<"reduce_scatter"> {
  let summary = "Completes a partial sum or maximum, and gives each rank its shard";
}

def Dist_KeepShardOp : Dist_Op<"keep_shard"> {
  let summary = "Each rank keeps its shard of a replicated tensor; nothing is sent";
}

def Dist_MakePartialOp : Dist_Op<"make_partial"> {
  let summary = "The first rank keeps a replicated tensor and the others hold zeros";
  let description = "So a bias that is added to a partial sum counts once. Nothing is sent.";
}
