// What joins a rank's functions into one run: variables, pauses, transfers
// between pipeline stages, and calls.

include "dialects/plan/Base.td"
include "dialects/plan/Enums.td"

def Plan_VariableOp : Plan_Op<"variable", [Symbol]> {
  let summary = "Memory that lasts from call to call";
  let description = [{
    A `tensor` or a moment is state: a box, from `start`, of the model's state
    tensor number `tensor`. Ranks that differ only along `replicaAxes` hold the
    same values. Its sizes may mention the rank's coordinates, but nothing else.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Plan_VariableKind:$kind,
                       TypeAttrOf<Graph_Tensor>:$type, OptionalAttr<Graph_Int>:$tensor,
                       DefaultValuedOptionalAttr<ArrayAttr, "{}">:$start,
                       DefaultValuedOptionalAttr<StrArrayAttr, "{}">:$replicaAxes,
                       UnitAttr:$trains);
  let assemblyFormat = "$kind $sym_name attr-dict `:` $type";
}

def Plan_ReadOp : Plan_Op<"read", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value of a variable; nothing is copied";
  let description = "Two reads are never merged, so neither is what follows from them.";
  let arguments = (ins FlatSymbolRefAttr:$variable);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$variable attr-dict `:` qualified(type($result))";
}

def Plan_WriteOp : Plan_Op<"write", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Has a value computed straight into a variable";
  let description = [{
    Nothing may read the old value after the step that makes the new one, and
    each element of the new value may depend on that element of the old alone.
  }];
  let arguments = (ins FlatSymbolRefAttr:$variable, Graph_Tensor:$value);
  let assemblyFormat = "$variable `,` $value attr-dict `:` qualified(type($value))";
}

def Plan_BarrierOp : Plan_Op<"barrier", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Its operand, stored; no rewrite or fusion sees through it";
  let description = "Fusion removes it.";
  let arguments = (ins Graph_Tensor:$input);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($result))";
}

def Plan_PauseOp : Plan_Op<"pause"> {
  let summary = "Ends a function's forward part; a later call resumes it";
  let description = [{
    The results are the operands, which are stored and kept for the backward
    part. No step moves across it, and other microbatches may run meanwhile.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$saved);
  let results = (outs Variadic<Graph_Tensor>:$restored);
  let assemblyFormat = "`(` $saved `)` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Plan_SendOp : Plan_Op<"send"> {
  let summary = "Sends a tensor to the rank that holds another chunk of the pipeline";
  let description = [{
    It does not wait for the receiver. Tensors from one chunk to another arrive
    in order. `trains` says that a gradient comes back.
  }];
  let arguments = (ins Graph_Tensor:$value, Graph_Int:$chunk, UnitAttr:$trains);
  let assemblyFormat = "$value `to` $chunk attr-dict `:` qualified(type($value))";
}

def Plan_ReceiveOp : Plan_Op<"receive"> {
  let summary = "Waits for the next tensor that another chunk sends to this one";
  let arguments = (ins Graph_Int:$chunk, UnitAttr:$trains);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "`from` $chunk attr-dict `:` qualified(type($result))";
}

def Plan_LossOp : Plan_Op<"loss"> {
  let summary = "This rank's and this microbatch's term of the loss";
  let arguments = (ins Graph_Tensor:$value);
  let assemblyFormat = "$value attr-dict `:` qualified(type($value))";
}

def Plan_GradientOp : Plan_Op<"gradient", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "This function's term of the gradient of a variable";
  let arguments = (ins FlatSymbolRefAttr:$variable, Graph_Tensor:$value);
  let assemblyFormat = "$variable `,` $value attr-dict `:` qualified(type($value))";
}

def Plan_LayerOp : Plan_Op<"layer"> {
  let summary = "Marks where a layer starts, or the last one ends";
  let description = [{
    Full recomputation keeps only the tensors that cross such a mark. The
    pipeline is cut at each mark that `startsChunk`.
  }];
  let arguments = (ins UnitAttr:$startsChunk);
  let assemblyFormat = "(`startsChunk` $startsChunk^)? attr-dict";
}

def Plan_StageOp : Plan_Op<"stage", [NoTerminator]> {
  let summary = "The calls that the ranks of one pipeline stage make";
  let description = "`steps` is a run or a training step, and `evaluation` finds the loss alone.";
  let regions = (region SizedRegion<1>:$steps, SizedRegion<1>:$evaluation);
  let assemblyFormat = "attr-dict-with-keyword $steps `evaluation` $evaluation";
}

def Plan_CallOp : Plan_Op<"call", [HasParent<"StageOp">]> {
  let summary = "Runs a function up to its pause, or `resumes` it from there";
  let description = "What crosses the pause is kept in the function's `frame`th frame.";
  let arguments = (ins FlatSymbolRefAttr:$callee, Graph_Int:$microbatch, Graph_Int:$frame,
                       UnitAttr:$resumes);
  let assemblyFormat = [{
    $callee (`resumes` $resumes^)? `microbatch` $microbatch `frame` $frame attr-dict
  }];
}

def Plan_CommitOp : Plan_Op<"commit", [HasParent<"StageOp">]> {
  let summary = "Lets the runtime judge the step's outputs, before any state is written";
  let assemblyFormat = "attr-dict";
}

def Plan_CheckpointOp : Plan_Op<"checkpoint", [HasParent<"StageOp">]> {
  let summary = "Lets the runtime save the state, which is consistent here";
  let assemblyFormat = "attr-dict";
}
