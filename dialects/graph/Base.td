// The graph dialect, its attributes and its tensor type.

#ifndef RADDLE_GRAPH_BASE
#define RADDLE_GRAPH_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::raddle::graph";
  let summary = "A model as pure operations on tensors with symbolic shapes";
  let description = [{
    A model is the function `@main`. Its arguments and results carry their names
    in `graph.name`, and the module's `graph.example_sizes` gives a typical value
    for each symbol. Operations never broadcast or convert implicitly.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

def Graph_SizeAttr : AttrDef<Graph_Dialect, "Size"> {
  let mnemonic = "size";
  let summary = "An integer expression over non-negative symbols";
  let description = [{
    A polynomial whose variables are symbols, floor divisions, minima and
    maxima, such as `2*s + min(t, 512)/4 - 1`. It is kept in a normal form, so
    sizes that compare equal are equal. `index(i, n)` is a symbol below `n`.
  }];
  let parameters = (ins "SizeKind":$kind, "int64_t":$value,
                        "::mlir::StringAttr":$name,
                        ArrayRefParameter<"SizeAttr">:$operands);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    std::optional<int64_t> asConstant() const;
    bool is(int64_t constant) const { return asConstant() == constant; }
    std::string str() const;
  }];
}

def Graph_SplitAttr : AttrDef<Graph_Dialect, "Split"> {
  let mnemonic = "split";
  let summary = "One dimension dealt out over one mesh axis";
  let description = [{
    The dimension is `units` equal units, which are never cut (attention heads,
    for instance). Each rank in turn takes `ceil(units / ranks)` of them, so the
    last ranks may get fewer, or none.
  }];
  let parameters = (ins "int64_t":$dim, "::mlir::StringAttr":$axis,
                        "SizeAttr":$units);
  let assemblyFormat = "`<` $dim `,` $axis `,` $units `>`";
}

def Graph_PartialAttr : AttrDef<Graph_Dialect, "Partial"> {
  let mnemonic = "partial";
  let summary = "A sum or maximum that is pending over one mesh axis";
  let parameters = (ins "::mlir::StringAttr":$axis, "bool":$isMax);
  let assemblyFormat = "`<` $axis `,` $isMax `>`";
}

def Graph_Tensor : TypeDef<Graph_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "tensor with a symbolic shape and a sharding";
  let description = [{
    `!graph.tensor<[b{dp}, 576{tp:9}, s], f32, partial{cp}>` has the global
    shape `[b, 576, s]`. Its first dimension is split over the mesh axis `dp`,
    its second over `tp` in 9 units, and its value is the sum of what the ranks
    along `cp` hold (`partial_max` is their maximum). Elements are `i1`, `ui8`,
    `i8`, `i16`, `i32`, `i64`, `f16`, `bf16`, `f32` or `f64`.
  }];
  let parameters = (ins ArrayRefParameter<"SizeAttr">:$shape,
                        "::mlir::Type":$elementType,
                        ArrayRefParameter<"SplitAttr">:$splits,
                        ArrayRefParameter<"PartialAttr">:$partials);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::llvm::ArrayRef<SizeAttr>":$shape,
                                        "::mlir::Type":$elementType), [{
      return $_get(elementType.getContext(), shape, elementType,
                   ::llvm::ArrayRef<SplitAttr>(), ::llvm::ArrayRef<PartialAttr>());
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getRank() const { return getShape().size(); }
    /// A negative `dim` counts from the end.
    SizeAttr getDim(int64_t dim) const {
      return getShape()[dim < 0 ? dim + getRank() : dim];
    }
    SizeAttr getNumElements() const;
    std::optional<::llvm::SmallVector<int64_t>> getStaticShape() const;
    /// The bytes of one stored element; a boolean takes one.
    int64_t getElementBytes() const;
    /// Whether every rank holds the whole value.
    bool isReplicated() const { return getSplits().empty() && getPartials().empty(); }
    TensorType getReplicated() const { return get(getShape(), getElementType()); }
  }];
}

#endif // RADDLE_GRAPH_BASE
