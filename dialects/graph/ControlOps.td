// Branches, loops, and sizes that depend on data.
//
// A body is a function of its own, so every pass treats it as it treats `@main`.

include "dialects/graph/Interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Graph_ControlOp<string mnemonic>
    : Op<Graph_Dialect, mnemonic, [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  string types = " attr-dict `:` functional-type(operands, results)";
}

def Graph_IfOp : Graph_ControlOp<"if"> {
  let summary = "Calls one of two functions, as a boolean scalar says";
  let arguments = (ins Graph_Tensor:$condition, Variadic<Graph_Tensor>:$inputs,
                       FlatSymbolRefAttr:$onTrue, FlatSymbolRefAttr:$onFalse);
  let assemblyFormat = "$condition `then` $onTrue `else` $onFalse `(` $inputs `)`" # types;
}

def Graph_LoopOp : Graph_ControlOp<"loop"> {
  let summary = "Calls a function again and again";
  let description = [{
    The first `carried` results of one call are the first arguments of the next,
    and those of the last call are the loop's. The other inputs are the same each
    time, and the other results are stacked along a new first dimension. Without
    a `count`, the loop runs while the first tensor that it carries, a boolean
    scalar, holds; it then stacks nothing.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, FlatSymbolRefAttr:$body,
                       Graph_Int:$carried, OptionalAttr<Graph_SizeAttr>:$count);
  let assemblyFormat = "$body `(` $inputs `)` `carries` $carried (`count` $count^)?" # types;
}

def Graph_BindOp : Op<Graph_Dialect, "bind"> {
  let summary = "Gives a symbol the value of an `i64` scalar";
  let description = [{
    Only what follows it in its function, and the bodies that those operations
    call, may mention the symbol. A negative value fails the run, and a
    `graph.require` that mentions the symbol is checked here.
  }];
  let arguments = (ins Graph_SizeAttr:$symbol, Graph_Tensor:$value);
  let assemblyFormat = "$symbol `to` $value attr-dict `:` qualified(type($value))";
  let hasVerifier = 1;
}
