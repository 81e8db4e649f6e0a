// Operations that a target may implement whole, and that otherwise decompose.

include "dialects/graph/Interfaces.td"

def Graph_ActivationKind : Graph_Enum<"ActivationKind", "activation", [
  "gelu", "geluTanh", "silu"]>;

def Graph_ActivationOp
    : Graph_FactoredOp<"activation", "... -> ...", [Graph_Composite, Graph_Pointwise]> {
  let flopsPerPoint = 16;
  let summary = "A smooth activation function";
  let arguments = (ins Graph_ActivationKind:$kind, Graph_Tensor:$input);
  let assemblyFormat = "$kind operands" # types;
}

def Graph_SwigluOp
    : Graph_FactoredOp<"swiglu", "..., ... -> ...", [Graph_Composite, Graph_Pointwise]> {
  let flopsPerPoint = 16;
  let summary = "`silu(gate) * up`";
  let arguments = (ins Graph_Tensor:$gate, Graph_Tensor:$up);
}

def Graph_SoftmaxOp : Graph_FactoredOp<"softmax", "... n -> ... n", [Graph_Composite]> {
  let whole = "n";
  let flopsPerPoint = 20;
  let summary = "Softmax along the last dimension";
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_NormOp : Graph_FactoredOp<"norm", "... n -> ... n", [Graph_Composite]> {
  let whole = "n";
  let flopsPerPoint = 6;
  let summary = "RMS norm along the last dimension, or layer norm if `centered`";
  let description = "It computes in f32 at least. The gain and the bias are separate operations.";
  let arguments = (ins Graph_Tensor:$input, F64Attr:$epsilon, UnitAttr:$centered);
  let assemblyFormat = "(`centered` $centered^)? $input `epsilon` $epsilon" # types;
}

def Graph_RotaryOp
    : Graph_FactoredOp<"rotary", "... d, ... d, ... d -> ... d", [Graph_Composite]> {
  let whole = "d";
  let linearIn = "{{0}}";
  let flopsPerPoint = 3;
  let summary = "`x * cos + concat(-high, low) * sin`, for the halves `low` and `high` of `x`";
  let arguments = (ins Graph_Tensor:$input, Graph_Tensor:$cos, Graph_Tensor:$sin);
}

def Graph_AttentionOp : Graph_FactoredOp<"attention",
    "b s (g r) d, b t g d, b t g e, b (g r) s t, b (g r) s t -> b s (g r) e",
    [Graph_Composite]> {
  let whole = "tde";
  let linearIn = "{{2}}";
  let flopsPerPoint = 4;
  let uncounted = "e"; // The second product is priced as a copy of the first.
  let summary = "`softmax(scale * query . key + bias) . value`";
  let description = [{
    Tensors are laid out (batch, position, head, feature), and each of the `g`
    key-value heads serves `r` neighbouring query heads. A mask is a `bias` of
    minus infinity. The bias is usually a broadcast or a function of positions,
    and is evaluated where it is used, not stored. A row that is wholly masked
    gives NaN, or zeros with `zeroesMaskedRows`. For dropout, `keep` multiplies
    the softmax, and is evaluated as the bias is.
  }];
  let arguments = (ins Graph_Tensor:$query, Graph_Tensor:$key, Graph_Tensor:$value,
                       Graph_Tensor:$bias, Optional<Graph_Tensor>:$keep, F64Attr:$scale,
                       UnitAttr:$zeroesMaskedRows);
  let assemblyFormat = "operands `scale` $scale (`zeroesMaskedRows` $zeroesMaskedRows^)?" # types;
}

def Graph_ConvOp : Graph_Op<"conv", [Graph_Composite]> {
  let summary = "Grouped convolution over any number of spatial dimensions";
  let description = [{
    `input` is (batch, channel, space...) and `filter` is (output channel,
    channel in group, space...). The padding is zeros.
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_Tensor:$filter,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       DenseI64ArrayAttr:$padLow, DenseI64ArrayAttr:$padHigh,
                       Graph_Int:$groups);
  let hasVerifier = 1;
}
