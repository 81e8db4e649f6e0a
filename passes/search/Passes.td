// The passes that choose how a model is laid out over devices.

include "mlir/Pass/PassBase.td"

def SearchLayoutPass : Pass<"raddle-search-layout", "mlir::ModuleOp"> {
  let summary = "Choose the mesh, and the layout of every tensor on it";
  let description = [{
    Prices the best layout of `@main` on each mesh that the options allow, and
    keeps the cheapest. Ensures: `dist.parallel`; and on several devices
    `dist.mesh`, `dist.summary`, sharded types, and a `dist.reshard` wherever a
    tensor's layout changes. Inputs and outputs are replicated.
  }];
  let options = [
    Option<"devices", "devices", "int64_t", "0",
           "The number of devices; by default, the product of the pinned axes">,
    Option<"parallel", "parallel", "std::string", "\"\"", "The pins, such as dp=2,tp=2">
  ];
  let dependentDialects = ["::raddle::dist::DistDialect"];
}
