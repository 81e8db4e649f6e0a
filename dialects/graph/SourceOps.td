// Operations that take no tensor.

include "dialects/graph/Interfaces.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

def Graph_Elements : ElementsAttrBase<
    CPred<"::llvm::isa<::mlir::DenseIntOrFPElementsAttr>($_self)">, "dense numbers"> {
  let storageType = "::mlir::DenseIntOrFPElementsAttr";
  let returnType = storageType;
}

def Graph_SplatOp : Graph_Op<"splat", [ConstantLike]> {
  let summary = "A tensor of any shape with one value everywhere";
  let arguments = (ins TypedAttrInterface:$value);
  let assemblyFormat = "`(` $value `)` attr-dict `:` qualified(type($result))";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Graph_ConstantOp : Graph_Op<"constant", [ConstantLike]> {
  let summary = "A small tensor whose values the compiler may use";
  let arguments = (ins Graph_Elements:$value);
  let assemblyFormat = "`(` $value `)` attr-dict `:` qualified(type($result))";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Graph_WeightOp : Graph_Op<"weight"> {
  let summary = "A tensor that stays in a file";
  let description = [{
    Element `[i, j, ...]` is `i * strides[0] + j * strides[1] + ...` elements past
    `offsetBytes` in `file`. Tied weights are one operation.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$file, Graph_Int:$offsetBytes,
                       DenseI64ArrayAttr:$strides);
  let assemblyFormat = [{
    $name `in` $file `at` $offsetBytes `strides` $strides attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Graph_IotaOp : Graph_Op<"iota"> {
  let summary = "The `i64` vector 0, 1, 2, ...";
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Graph_SizeOp : Graph_Op<"size"> {
  let summary = "The value of a size, as an `i64` scalar";
  let arguments = (ins Graph_SizeAttr:$size);
  let assemblyFormat = "$size attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Graph_RequireOp : Op<Graph_Dialect, "require"> {
  let summary = "Refuses input shapes that make a size negative";
  let description = "It is checked before the model runs, wherever it stands.";
  let arguments = (ins Graph_SizeAttr:$nonNegative, StrAttr:$message);
  let assemblyFormat = "$nonNegative $message attr-dict";
}
