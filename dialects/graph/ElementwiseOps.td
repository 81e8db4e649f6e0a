// Operations on one element of each operand at a time.

include "dialects/graph/Interfaces.td"

def Graph_UnaryKind : Graph_Enum<"UnaryKind", "function of one element", [
  "neg", "abs", "not", "exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "tanh",
  "sigmoid", "erf", "sin", "cos", "floor", "ceil", "round"]>;
def Graph_BinaryKind : Graph_Enum<"BinaryKind", "function of two elements", [
  "add", "sub", "mul", "div", "rem", "pow", "min", "max", "and", "or", "xor"]>;
def Graph_Predicate : Graph_Enum<"Predicate", "comparison", [
  "eq", "ne", "lt", "le", "gt", "ge"]>;

def Graph_UnaryOp : Graph_FactoredOp<"unary", "... -> ...", [Graph_Pointwise]> {
  let linearIn = "linearOperands(getKind())";
  let summary = "A function of each element";
  let description = [{
    `neg` and `abs` take any number, `not` integers and booleans, and the others
    floats. `round` rounds halves to even.
  }];
  let arguments = (ins Graph_UnaryKind:$kind, Graph_Tensor:$input);
  let assemblyFormat = "$kind operands" # types;
  let hasVerifier = 1;
}

def Graph_BinaryOp : Graph_FactoredOp<"binary", "..., ... -> ...", [Graph_Pointwise]> {
  let linearIn = "linearOperands(getKind(), getType().getElementType())";
  let summary = "A function of each pair of elements";
  let description = [{
    `and`, `or` and `xor` take integers and booleans, and the others numbers.
    Integer `div` truncates and `rem` has the sign of `lhs`, as in C; an integer
    division by zero fails the run. `min` and `max` propagate NaN.
  }];
  let arguments = (ins Graph_BinaryKind:$kind, Graph_Tensor:$lhs, Graph_Tensor:$rhs);
  let assemblyFormat = "$kind operands" # types;
  let hasVerifier = 1;
}

def Graph_CompareOp : Graph_FactoredOp<"compare", "..., ... -> ...", [Graph_Pointwise]> {
  let resultElementType = "::mlir::IntegerType::get(adaptor.getLhs().getContext(), 1)";
  let summary = "Compares each pair of elements; only `ne` holds for NaN";
  let arguments = (ins Graph_Predicate:$predicate, Graph_Tensor:$lhs, Graph_Tensor:$rhs);
  let assemblyFormat = "$predicate operands" # types;
  let hasVerifier = 1;
}

def Graph_SelectOp : Graph_FactoredOp<"select", "..., ..., ... -> ...", [Graph_Pointwise]> {
  let linearIn = "{{1, 2}}";
  let summary = "Chooses between two elements";
  let arguments = (ins Graph_Tensor:$condition, Graph_Tensor:$onTrue, Graph_Tensor:$onFalse);
  let hasVerifier = 1;
}

def Graph_CastOp : Graph_Op<"cast", [Graph_Pointwise]> {
  let summary = "Converts each element";
  let description = "Floats truncate to integers, and anything but zero is true.";
  let arguments = (ins Graph_Tensor:$input);
}
