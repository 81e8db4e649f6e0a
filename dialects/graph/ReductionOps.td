// Primitives that combine many elements into one.

include "dialects/graph/Interfaces.td"

def Graph_ReduceKind : Graph_Enum<"ReduceKind", "reduction", ["sum", "prod", "min", "max"]>;

def Graph_ReduceOp : Graph_Op<"reduce"> {
  let summary = "Reduces numbers over `dims`, which ascend and stay with extent 1";
  let arguments = (ins Graph_ReduceKind:$kind, Graph_Tensor:$input, DenseI64ArrayAttr:$dims);
  let assemblyFormat = "$kind $input $dims" # types;
  let hasVerifier = 1;
}

def Graph_CumsumOp : Graph_FactoredOp<"cumsum", "... n -> ... n"> {
  let whole = "n";
  let linearIn = "{{0}}";
  let summary = "Running sums along the last dimension";
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_MatmulOp : Graph_FactoredOp<"matmul", "... m k, ...? k n -> ... m n"> {
  let summed = "k";
  let linearIn = "{{0}, {1}}";
  let flopsPerPoint = 2;
  let summary = "Batched matrix product";
  let description = [{
    `rhs` has the batch dimensions of `lhs`, or none. Half-precision operands
    accumulate in f32.
  }];
  let arguments = (ins Graph_Tensor:$lhs, Graph_Tensor:$rhs);
  let hasVerifier = 1;
}
