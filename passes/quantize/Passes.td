// The passes behind `--quantize`.

include "mlir/Pass/PassBase.td"

def ChooseQuantizedPass : Pass<"raddle-choose-quantized", "mlir::func::FuncOp"> {
  let summary = "Mark the weights that will be stored in a few bits";
  let description = [{
    Requires: a raised model that does not train. Ensures: `graph.bits` is on each
    weight that is the right side of a product or a table of embeddings, so the
    search can price it and every layout quantises the same weights.

    A table that is only looked up keeps 8 bits, since a run reads few of its
    rows. A matrix is left alone if it is smaller than a block, or if it steers a
    sort, as the router of a mixture of experts does. One that is both a table and
    a right side, or that is far wider than deep, is marked `graph.ranged`.
  }];
  let options = [Option<"bits", "bits", "int64_t", "8", "4 or 8">];
}

def QuantizeWeightsPass : Pass<"raddle-quantize-weights", "mlir::func::FuncOp"> {
  let summary = "Store marked weights as blocks, and multiply by them as integers";
  let description = [{
    Requires: one rank's graph. Ensures: each product with a marked weight is a
    `plan.quantized_matmul`, and each look-up reads a `plan.dequantize`.

    Products with one left side share its rounding, and a table that is also a
    right side is stored once. A `graph.ranged` matrix is quantised relative to
    the ranges of its rows: the left side is multiplied by their scales, and its
    product with their centres is taken in f32. Any other use of a marked weight
    keeps the original.
  }];
  let dependentDialects = ["plan::PlanDialect"];
}
