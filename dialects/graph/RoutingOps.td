// Sorting, and the products of a mixture of experts.

include "dialects/graph/Interfaces.td"

def Graph_ArgsortOp : Graph_FactoredOp<"argsort", "... n -> ... n"> {
  let whole = "n";
  let resultElementType = "::mlir::IntegerType::get(adaptor.getInput().getContext(), 64)";
  let flopsPerPoint = 16;
  let summary = "The positions of each row's numbers, from the least to the greatest";
  let description = [{
    NaN is greater than any number. Equal elements stay in order, even if the sort
    is `descending`.
  }];
  let arguments = (ins Graph_Tensor:$input, UnitAttr:$descending);
  let assemblyFormat = "(`descending` $descending^)? $input" # types;
  let hasVerifier = 1;
}

class Graph_ExpertProductOp<string mnemonic, string pattern, list<Trait> traits = []>
    : Graph_FactoredOp<mnemonic, pattern, traits> {
  let linearIn = "{{0}, {1}}";
  let flopsPerPoint = 2;
  let uncounted = "g";
  let resultElementType = "elementTypeOf(adaptor.getLhs())";
  let hasVerifier = 1;
}

def Graph_RoutedMatmulOp
    : Graph_ExpertProductOp<"routed_matmul", "... k, g k n, ... -> ... n", [Graph_Composite]> {
  let summed = "k";
  let whole = "g";
  let summary = "Multiplies each row by the matrix of the expert that it names";
  let description = "A row whose `i64` names none of the `g` experts gives zeros.";
  let arguments = (ins Graph_Tensor:$lhs, Graph_Tensor:$rhs, Graph_Tensor:$experts);
}

def Graph_GroupedMatmulOp : Graph_ExpertProductOp<"grouped_matmul", "m k, g k n, g -> m n"> {
  let summed = "k";
  let whole = "mg";
  let summary = "Multiplies each group of neighbouring rows by a matrix of its own";
  let description = [{
    A row belongs to the first group whose `i64` in `ends` is greater than the row's
    number, so a group may be empty. Rows in no group are not read, and give zeros.
  }];
  let arguments = (ins Graph_Tensor:$lhs, Graph_Tensor:$rhs, Graph_Tensor:$ends);
}

def Graph_GroupedOuterOp : Graph_ExpertProductOp<"grouped_outer", "k m, m n, g -> g k n"> {
  let whole = "mg";
  let summary = "A matrix product for each group of the summed dimension";
  let description = [{
    The groups are those of `graph.grouped_matmul`, whose matrices have this as
    their gradient. What lies in no group is not read.
  }];
  let arguments = (ins Graph_Tensor:$lhs, Graph_Tensor:$rhs, Graph_Tensor:$ends);
}
