// Quantised weights, and products with them. runtime/format/QuantizedBlock.h
// lays out the bytes of their `ui8` tensors.

include "dialects/plan/Base.td"

// They come after sharding, so all their factors are whole.
class Plan_QuantizedOp<string mnemonic>
    : Plan_Op<mnemonic, [Pure, DeclareOpInterfaceMethods<Graph_FactoredOpInterface>]> {
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "operands `bits` $bits attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let extraClassDefinition = [{
    graph::Signature $cppClass::getSignature() { return unsplittableSignature(*this); }
  }];
}

def Plan_RowRangesOp : Plan_QuantizedOp<"row_ranges"> {
  let summary = "In a recipe: the centre and the scale of each row of a matrix";
  let description = [{
    `[k, n]` gives `f32` `[2, k]`. A row that varies far less than the others gets
    a small scale, and one that never changes its sign gets a centre.
  }];
  let arguments = (ins Graph_Tensor:$matrix);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Plan_QuantizeOp : Plan_QuantizedOp<"quantize"> {
  let summary = "In a recipe: matrices as blocks of levels and scales";
  let description = [{
    `[..., k, n]` gives `[..., ceil(n / 32), ceil(k / 32), bytes]`. With `ranges`,
    it quantises `(row - centre) / scale`.
  }];
  let arguments = (ins Graph_Tensor:$matrices, Optional<Graph_Tensor>:$ranges, Graph_Int:$bits);
}

def Plan_DequantizeOp : Plan_QuantizedOp<"dequantize"> {
  let summary = "The `f32` matrices that `blocks` stand for";
  let arguments = (ins Graph_Tensor:$blocks, Graph_Int:$bits);
}

def Plan_RoundRowsOp : Plan_QuantizedOp<"round_rows"> {
  let summary = "Rounds each group of 32 neighbours to 8 bits, for products with weights of `bits`";
  let description = [{
    `[..., k]` gives `[..., ceil(k / 32), bytes]`. A group that holds NaN or an
    infinity gets such a scale. Nothing follows it in its kernel.
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_Int:$bits);
}

def Plan_QuantizedMatmulOp : Plan_QuantizedOp<"quantized_matmul"> {
  let summary = "Multiplies rounded rows by a quantised matrix";
  let description = [{
    Each group's terms are summed as integers, and the groups in order, in f32. With
    `ends`, it has the matrices and the meaning of `graph.grouped_matmul`.
  }];
  let arguments = (ins Graph_Tensor:$rows, Graph_Tensor:$blocks, Optional<Graph_Tensor>:$ends,
                       Graph_Int:$bits);
}
