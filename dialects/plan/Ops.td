// A rank's work, as operations on tensors.

include "dialects/plan/Base.td"
include "dialects/plan/Enums.td"

def Plan_YieldOp : Plan_Op<"yield", [Pure, Terminator]> {
  let summary = "The results of a kernel or a recipe";
  let arguments = (ins Variadic<Graph_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` qualified(type($values)))?";
}

def Plan_WeightOp : Plan_Op<"weight", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "A tensor that the plan stores";
  let description = [{
    The body is its recipe: views, joins and casts of weights and constants. Its
    sizes may depend on the rank's coordinates, but on no other symbol.
  }];
  let results = (outs Graph_Tensor:$result);
  let regions = (region SizedRegion<1>:$recipe);
  let assemblyFormat = "attr-dict `:` qualified(type($result)) $recipe";
  let hasVerifier = 1;
}

def Plan_KernelOp : Plan_Op<"kernel", [Symbol, IsolatedFromAbove, SingleBlock]> {
  let summary = "Graph operations that run as one function";
  let description = [{
    Only the arguments and the yielded values are in memory. Code generation
    sets `tasks` and `scratchBytes`, and on CUDA the `threads` of each task. A
    kernel that works `inPlace` may store a result over an argument.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<Graph_SizeAttr>:$tasks,
                       OptionalAttr<Graph_SizeAttr>:$scratchBytes,
                       OptionalAttr<Graph_Int>:$threads, UnitAttr:$inPlace);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::OperandRange getYielded() { return getBody()->getTerminator()->getOperands(); }
  }];
}

def Plan_LaunchOp : Plan_Op<"launch", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel";
  let description = [{
    Layers share kernels, so it is the launch that says where the model made each
    operation of the kernel that may fault, in order.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Graph_Tensor>:$inputs,
                       DefaultValuedOptionalAttr<StrArrayAttr, "{}">:$faultSites);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  let assemblyFormat = "$kernel `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)";
}

def Plan_CollectiveOp : Plan_Op<"collective", [Pure]> {
  let summary = "Exchanges a tensor among the ranks along a mesh axis";
  let description = [{
    Where one side is a part of the other, each rank in turn has `partExtent` of
    dimension `dim`, until it runs out. Reductions are sums unless `isMax`. An
    all-to-all takes and gives `[ranks, rows, ...]`, and swaps the first index
    with the rank. Its `counts`, an `i64` for each receiver, may say how many
    rows matter; the rest arrive undefined. A collective that is `lastOnly`
    happens in the last microbatch alone, and its result goes to a variable.
  }];
  let arguments = (ins Plan_CollectiveKind:$kind, Graph_Tensor:$input,
                       Optional<Graph_Tensor>:$counts, StrAttr:$axis, UnitAttr:$isMax,
                       UnitAttr:$lastOnly, OptionalAttr<Graph_Int>:$dim,
                       OptionalAttr<Graph_SizeAttr>:$partExtent);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $kind (`max` $isMax^)? $input (`counts` $counts^)? `over` $axis
    (`dim` $dim^ `part` $partExtent)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}
