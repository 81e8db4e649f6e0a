// Operations that only a model in training has.

include "dialects/graph/Interfaces.td"

def Graph_DetachOp : Graph_FactoredOp<"detach", "... -> ...", [Graph_Pointwise]> {
  let linearIn = "{{0}}";
  let flopsPerPoint = 0;
  let summary = "Its operand, to which no gradient flows";
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_RandomOp : Graph_FactoredOp<"random", "..., ... -> ...", [Graph_Pointwise]> {
  let resultElementType = "::mlir::Float32Type::get(adaptor.getKey().getContext())";
  let flopsPerPoint = 40;
  let summary = "An `f32` that is uniform in [0, 1), as a function of two `i64`";
  let description = [{
    The `counter` is the element's index in the whole tensor, so its number is
    the same in every layout, on every target and when it is computed again.
  }];
  let arguments = (ins Graph_Tensor:$key, Graph_Tensor:$counter);
  let hasVerifier = 1;
}

def Graph_AttentionGradientOp : Op<Graph_Dialect, "attention_gradient", [Pure]> {
  let summary = "The gradients of attention's query, key and value";
  let description = [{
    It takes the operands of a `graph.attention`, its `output`, and the
    `gradient` of that. The scores are computed again, a tile at a time. It
    exists only in one rank's program, and is a kernel by itself.
  }];
  let arguments = (ins Graph_Tensor:$query, Graph_Tensor:$key, Graph_Tensor:$value,
                       Graph_Tensor:$output, Graph_Tensor:$gradient, Graph_Tensor:$bias,
                       Optional<Graph_Tensor>:$keep, F64Attr:$scale,
                       UnitAttr:$zeroesMaskedRows);
  let results = (outs Graph_Tensor:$queryGradient, Graph_Tensor:$keyGradient,
                      Graph_Tensor:$valueGradient);
  let assemblyFormat = [{
    operands `scale` $scale (`zeroesMaskedRows` $zeroesMaskedRows^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}
