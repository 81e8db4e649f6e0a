// How an operation states its gradient.

include "mlir/IR/OpBase.td"

def Graph_GradientOpInterface : OpInterface<"GradientOpInterface"> {
  let cppNamespace = "::raddle::graph";
  let description = [{
    An operation with a gradient rule of its own. A composite without one has the
    gradient of its decomposition.
  }];
  let methods = [
    InterfaceMethod<[{
      Given the gradient of the first result, adds a term to that of each operand.
      It may use the operands and the results, which are then saved or recomputed.
    }], "void", "pullBack",
    (ins "::mlir::Value":$gradient, "::raddle::graph::Adjoints &":$adjoints)>
  ];
}
