// Operations whose indices are data.

include "dialects/graph/Interfaces.td"

def Graph_GatherOp : Graph_Op<"gather"> {
  let summary = "Looks elements up by index";
  let description = [{
    The `indices` are `i64` tensors of one shape, which replaces the dimensions
    that they index: `result[a, i, z] = source[a, indices[0][i], indices[1][i], z]`,
    where `a` stands for `dim` dimensions. With `wraps`, a negative index counts
    from the end. An index out of range fails the run.
  }];
  let arguments = (ins Graph_Tensor:$source, Variadic<Graph_Tensor>:$indices,
                       Graph_Int:$dim, UnitAttr:$wraps);
  let assemblyFormat = "$source `[` $indices `]` `dim` $dim (`wraps` $wraps^)?" # types;
  let hasVerifier = 1;
}

def Graph_ScatterOp : Graph_Op<"scatter"> {
  let summary = "A copy of `source` with some elements replaced or added to";
  let description = [{
    `updates` go, in row-major order, to where `graph.gather` with the same
    indices and `wraps` would read.
  }];
  let arguments = (ins Graph_Tensor:$source, Graph_Tensor:$updates,
                       Variadic<Graph_Tensor>:$indices, Graph_Int:$dim,
                       UnitAttr:$accumulates);
  let assemblyFormat = [{
    $source `,` $updates `at` `[` $indices `]` `dim` $dim (`accumulates` $accumulates^)?
  }] # types;
  let hasVerifier = 1;
}
