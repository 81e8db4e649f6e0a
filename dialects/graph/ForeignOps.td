// Operations that other code computes: the C library's, or a plug-in's.

include "dialects/graph/Interfaces.td"

def Graph_LibmKind : Graph_Enum<"LibmKind", "function of the C library", [
  "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "erfc",
  "lgamma", "j0", "j1", "y0", "y1", "atan2", "hypot", "copysign", "nextafter"]>;

def Graph_LibmOp : Graph_FactoredOp<"libm", "..., ... -> ...", [Graph_Pointwise]> {
  let flopsPerPoint = 40;
  let summary = "One of the C library's rarer functions of each float";
  let description = [{
    Those from `atan2` on take two operands. No pass reasons about them, unlike
    about those of `graph.unary`.
  }];
  let arguments = (ins Graph_LibmKind:$kind, Variadic<Graph_Tensor>:$inputs);
  let assemblyFormat = "$kind operands" # types;
  let hasVerifier = 1;
}

def Graph_BitcastOp : Graph_Op<"bitcast", [Graph_Pointwise]> {
  let summary = "Reads the bits of each element, 32 or 64, as another type";
  let arguments = (ins Graph_Tensor:$input);
  let hasVerifier = 1;
}

def Graph_CustomOp : Graph_Op<"custom"> {
  let summary = "One result of a plug-in's operator";
  let description = [{
    Each of the call's `arguments` is a unit for None, a size, a float, a string,
    an array of such, or a tensor: `array<i64: operand>`, or if the operator
    changes it, `array<i64: operand, result>`. `outputs` are the types of all the
    results, of which this is number `index`; fusion joins those of one call.

    With a `pattern` for the operands and all the results, the operation can be
    split. Otherwise every dimension is whole.
  }];
  let arguments = (ins StrAttr:$name, Variadic<Graph_Tensor>:$inputs, ArrayAttr:$arguments,
                       TypeArrayAttr:$outputs, Graph_Int:$index,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$pattern,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$summed,
                       DefaultValuedOptionalAttr<StrAttr, "\"\"">:$whole,
                       OptionalAttr<StrAttr>:$gradient);
  let assemblyFormat = "$name `(` $inputs `)` `result` $index" # types;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The type of any result of the call, for these operands.
    TensorType getOutputType(int64_t output);
  }];
}
