// Operations that move elements and compute nothing. The result type gives the
// extents.

include "dialects/graph/Interfaces.td"

class Graph_ViewOp<string mnemonic> : Graph_Op<mnemonic, [Graph_View]> {
  let hasVerifier = 1;
}

def Graph_ReshapeOp : Graph_ViewOp<"reshape"> {
  let summary = "The same elements in row-major order, in another shape";
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_TransposeOp : Graph_ViewOp<"transpose"> {
  let summary = "Result dimension `i` is input dimension `permutation[i]`";
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$input $permutation" # types;
}

def Graph_BroadcastOp : Graph_ViewOp<"broadcast"> {
  let summary = "Repeats dimensions of extent 1, and keeps the rank";
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_SliceOp : Graph_ViewOp<"slice"> {
  let summary = "Element `i` along `dim` is the input's `start + i * step`";
  let description = "`step` may be negative. Whoever builds it keeps it in bounds.";
  let arguments = (ins Graph_Tensor:$input, Graph_Int:$dim, Graph_SizeAttr:$start,
                       Graph_Int:$step);
  let assemblyFormat = "$input `dim` $dim `from` $start `step` $step" # types;
}

def Graph_WindowsOp : Graph_ViewOp<"windows"> {
  let summary = "Replaces a dimension by sliding windows over it";
  let description = [{
    `dim` becomes two dimensions, whose element `[i, j]` is the input's
    `i * stride + j * dilation`. Pooling and convolution are built on it.
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_Int:$dim, Graph_Int:$stride,
                       Graph_Int:$dilation);
  let assemblyFormat = "$input `dim` $dim `stride` $stride `dilation` $dilation" # types;
}

def Graph_ConcatOp : Graph_Op<"concat"> {
  let summary = "Joins tensors along `dim`; padding is a join with a splat";
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, Graph_Int:$dim);
  let assemblyFormat = "$inputs `dim` $dim" # types;
  let hasVerifier = 1;
}
