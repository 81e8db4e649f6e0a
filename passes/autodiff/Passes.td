// The pass that gives a rank's program its backward part.

include "mlir/Pass/PassBase.td"

def DifferentiatePass : Pass<"raddle-differentiate", "::mlir::ModuleOp"> {
  let summary = "Append to each forward function its exact adjoint";
  let description = [{
    Requires: one rank's program. It applies to each function that has a
    `plan.loss` or a transfer that trains, or whose name starts with `chunk`.

    Ensures: the forward operations, without `graph.detach` and `plan.layer`; a
    `plan.pause`; a receive for each send that trains, in their order; the
    backward operations, with one `plan.gradient` for each variable that they
    reach, as soon as it is complete; and a send for each receive that trains, in
    their order. The backward part takes a forward value from the pause, or
    computes it again just before its first use in each layer.
  }];
  let options = [
    Option<"recompute", "recompute", "std::string", "",
           "none, selective or full; by default, what the search chose">
  ];
}
