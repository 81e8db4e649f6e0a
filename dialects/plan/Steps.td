// A rank's work once it is scheduled: buffers, and the steps that fill them.

include "dialects/plan/Base.td"
include "dialects/plan/Enums.td"

def Plan_AllocateOp : Plan_Op<"allocate"> {
  let summary = "A buffer in the arena";
  let description = [{
    It starts above the buffers that it rests on, whatever their sizes turn out
    to be. Buffers that are not ordered in this way may share memory. One that is
    `kept` lies in the function's frame instead, and outlasts its pause. One that is
    first used after `segment` binds lies in memory that the last of them places.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$restsOn, UnitAttr:$kept,
                       DefaultValuedOptionalAttr<Graph_Int, "0">:$segment);
  let results = (outs Graph_Tensor:$buffer);
  let assemblyFormat = "(`on` $restsOn^)? attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Plan_OutputOp : Plan_Op<"output", [HasParent<"::mlir::func::FuncOp">]> {
  let summary = "The buffer in which the caller receives a result";
  let description = "It is returned once, and steps may read it too.";
  let results = (outs Graph_Tensor:$buffer);
  let assemblyFormat = "attr-dict `:` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Plan_RunOp : Plan_Op<"run", [AttrSizedOperandSegments,
                                 DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A `plan.launch` on buffers";
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Graph_Tensor>:$reads,
                       Variadic<Graph_Tensor>:$writes,
                       DefaultValuedOptionalAttr<StrArrayAttr, "{}">:$faultSites);
  let assemblyFormat = [{
    $kernel `(` $reads `)` `->` `(` $writes `)` attr-dict `:` functional-type($reads, $writes)
  }];
  let hasVerifier = 1;
}

class Plan_ControlOp<string mnemonic>
    : Plan_Op<mnemonic, [AttrSizedOperandSegments,
                         DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  string buffers = "`(` $reads `)` `->` `(` $writes `)`";
  string types = " attr-dict `:` functional-type($reads, $writes)";
  let hasVerifier = 1;
}

def Plan_BranchOp : Plan_ControlOp<"branch"> {
  let summary = "A `graph.if` on buffers; the first read is its condition";
  let arguments = (ins FlatSymbolRefAttr:$onTrue, FlatSymbolRefAttr:$onFalse,
                       Variadic<Graph_Tensor>:$reads, Variadic<Graph_Tensor>:$writes);
  let assemblyFormat = "$onTrue `else` $onFalse " # buffers # types;
}

def Plan_IterateOp : Plan_ControlOp<"iterate"> {
  let summary = "A `graph.loop` on buffers";
  let arguments = (ins FlatSymbolRefAttr:$body, Graph_Int:$carried,
                       OptionalAttr<Graph_SizeAttr>:$count, Variadic<Graph_Tensor>:$reads,
                       Variadic<Graph_Tensor>:$writes);
  let assemblyFormat = "$body " # buffers # " `carries` $carried (`count` $count^)?" # types;
}

def Plan_FillOp : Plan_Op<"fill"> {
  let summary = "A `plan.receive` into a buffer";
  let arguments = (ins Graph_Tensor:$buffer, Graph_Int:$chunk);
  let assemblyFormat = "$buffer `from` $chunk attr-dict `:` qualified(type($buffer))";
}

def Plan_StartOp : Plan_Op<"start"> {
  let summary = "Starts a `plan.collective` on buffers";
  let description = [{
    Its buffers are in use until its `plan.wait`. One that `joinsNext` travels in
    a bucket with the next.
  }];
  let arguments = (ins Plan_CollectiveKind:$kind, Graph_Tensor:$read, Graph_Tensor:$write,
                       Optional<Graph_Tensor>:$counts, StrAttr:$axis, UnitAttr:$isMax,
                       UnitAttr:$lastOnly, UnitAttr:$joinsNext, OptionalAttr<I64Attr>:$dim,
                       OptionalAttr<Graph_SizeAttr>:$partExtent);
  let assemblyFormat = [{
    $kind (`max` $isMax^)? $read `->` $write `over` $axis (`dim` $dim^ `part` $partExtent)?
    attr-dict `:` qualified(type($read)) `->` qualified(type($write))
    (`counts` $counts^ `:` qualified(type($counts)))?
  }];
  let hasVerifier = 1;
}

def Plan_WaitOp : Plan_Op<"wait"> {
  let summary = "Waits for the oldest collective that is under way";
  let assemblyFormat = "attr-dict";
}

def Plan_RepeatOp : Plan_Op<"repeat", [SingleBlock, NoTerminator]> {
  let summary = "Runs steps several times, on buffers that differ by iteration";
  let description = [{
    ```mlir
    plan.repeat 3 (%weight = [%w0, %w1, %w2] : !matrix) {
      plan.run @expand(%x, %weight) -> (%y) : (!rows, !matrix) -> !rows
      plan.run @activate(%y) -> (%x) : (!rows) -> !rows
    }
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$count,
                       Variadic<Graph_Tensor>:$buffers);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// What an argument of the body stands for in each iteration.
    ::mlir::OperandRange getBuffersOf(::mlir::BlockArgument argument) {
      return getBuffers().slice(argument.getArgNumber() * getCount(), getCount());
    }
  }];
}
