// The rules that a graph operation states about itself, and its base classes.

#ifndef RADDLE_GRAPH_INTERFACES
#define RADDLE_GRAPH_INTERFACES

include "dialects/graph/Base.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_FactoredOpInterface : OpInterface<"FactoredOpInterface"> {
  let cppNamespace = "::raddle::graph";
  let description = "An operation whose dimensions are products of named factors.";
  let methods = [
    InterfaceMethod<"The factors of every operand and result.",
                    "::raddle::graph::Signature", "getSignature">
  ];
  let verify = [{ return ::raddle::graph::verifySignature($_op); }];
  let verifyWithRegions = 1; // After the operation's own verifier.
}

def Graph_CompositeOpInterface : OpInterface<"CompositeOpInterface"> {
  let cppNamespace = "::raddle::graph";
  let description = "An operation that is defined by simpler ones.";
  let methods = [
    InterfaceMethod<"Builds the same result from simpler, unsharded operations.",
                    "::mlir::Value", "decompose", (ins "::raddle::graph::Builder &":$b)>
  ];
}

// `I64Attr`, but signed in C++.
def Graph_Int : TypedSignlessIntegerAttrBase<I64, "int64_t", "64-bit integer"> {
  let convertFromStorage = "$_self.getInt()";
}

def Graph_Composite : DeclareOpInterfaceMethods<Graph_CompositeOpInterface>;
// Each result element depends on the operands' elements at the same index alone.
def Graph_Pointwise : NativeOpTrait<"Pointwise"> { let cppNamespace = "::raddle::graph"; }
// The result is its one operand under other indices.
def Graph_View : NativeOpTrait<"View"> { let cppNamespace = "::raddle::graph"; }

// Writes `getSignature` in C++, since its factors depend on its attributes.
class Graph_Op<string mnemonic, list<Trait> traits = []>
    : Op<Graph_Dialect, mnemonic,
         traits # [Pure, DeclareOpInterfaceMethods<Graph_FactoredOpInterface>]> {
  let results = (outs Graph_Tensor:$result);
  string types = " attr-dict `:` functional-type(operands, results)";
  let assemblyFormat = "operands" # types;
}

// Takes its signature and its result type from `pattern`.
class Graph_FactoredOp<string mnemonic, string pattern, list<Trait> traits = []>
    : Graph_Op<mnemonic, traits # [InferTypeOpAdaptorWithIsCompatible]> {
  string summed = "";
  string whole = "";
  string linearIn = "{}"; // As `Signature::linearIn`.
  int flopsPerPoint = 1;
  string uncounted = ""; // Factors that do not multiply the work.
  string resultElementType = "typeOf(adaptor.getOperands().back()).getElementType()";

  let extraClassDefinition = [{
    Signature $cppClass::getSignature() {
      Signature signature = *Signature::match("}] # pattern # [{", (*this)->getOperandTypes(),
                                              "}] # summed # [{", "}] # whole # [{",
                                              "}] # uncounted # [{");
      signature.linearIn = }] # linearIn # [{;
      signature.flopsPerPoint = }] # flopsPerPoint # [{;
      return signature;
    }
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *, std::optional<::mlir::Location> location, Adaptor adaptor,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return inferFromPattern("}] # pattern # [{", adaptor.getOperands(),
                              }] # resultElementType # [{, location, types);
    }
    bool $cppClass::isCompatibleReturnTypes(::mlir::TypeRange lhs, ::mlir::TypeRange rhs) {
      return differOnlyInSharding(lhs, rhs);
    }
  }];
}

class Graph_Enum<string name, string summary, list<string> spellings>
    : I32EnumAttr<name, summary,
        !foreach(i, !range(spellings),
          I32EnumAttrCase<!toupper(!substr(spellings[i], 0, 1)) # !substr(spellings[i], 1),
                          i, spellings[i]>)> {
  let cppNamespace = "::raddle::graph";
}

#endif // RADDLE_GRAPH_INTERFACES
