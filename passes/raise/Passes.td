// The passes that bring a graph to its normal form, and out of it.

include "mlir/Pass/PassBase.td"

def SimplifyPass : Pass<"raddle-simplify", "::mlir::func::FuncOp"> {
  let summary = "Bring a graph to its normal form";
  let description = [{
    Folds constants, applies exact identities, composes views and merges equal
    operations. Broadcasts move after the work that they would repeat.
    Transposes and reshapes move after the operations that follow a matmul,
    where they mostly cancel, and leave those operations in the matmul's shape.
    In training, a loss is summed over the dimensions that were flattened for it.
    Weights are never folded, and sharded operations are left alone.
  }];
  let options = [
    Option<"keepLayouts", "keep-layouts", "bool", "false",
           "Leave each operation in the layout that the model gave it">
  ];
}

def RecognizePass : Pass<"raddle-recognize", "::mlir::func::FuncOp"> {
  let summary = "Replace spelled-out composites by their operations";
  let description = [{
    Requires: the normal form of `raddle-simplify` with `keep-layouts`.
    Finds norms, softmax, GELU, SiLU, SwiGLU, rotary embedding and attention.
    The result is the same function, up to rounding. In training it has the same
    gradient too, attention takes in its dropout, and a softmax that is guarded
    against wholly masked rows gets a gradient of zero there.
  }];
  let options = [
    Option<"caps", "caps", "bool", "false",
           "Take in a tanh cap on the scores, for raddle-derive-step alone to read">
  ];
}

def DecomposePass : Pass<"raddle-decompose", "::mlir::func::FuncOp"> {
  let summary = "Replace composites by the primitives that define them";
  let description = [{
    Requires: unsharded types. Ensures: the only composite left is attention on
    floats of at most 32 bits, which has a schedule of its own.
  }];
  let options = [
    Option<"attention", "attention", "bool", "false", "Decompose all attention too">,
    Option<"keepsPointwise", "keep-pointwise", "bool", "false",
           "Leave activations, which a library may apply and a kernel decomposes">
  ];
}

def SetPrecisionPass : Pass<"raddle-set-precision", "::mlir::func::FuncOp"> {
  let summary = "Keep activations and weights in another float type";
  let description = [{
    Matrix products, convolutions, attention and embeddings take and give the new
    type, and so does whatever is computed from their results. Sums, squares,
    powers and exponentials keep the model's type, as does anything made from
    positions or inputs alone, such as a rotary table. So do the function's
    arguments and results, and `f64`. With `f32`, everything is widened.
    In training, the loss and the random numbers keep the model's type too.
  }];
  let options = [Option<"typeName", "type", "std::string", "", "f32, bf16 or f16">];
}
