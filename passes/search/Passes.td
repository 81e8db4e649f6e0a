// The passes that choose how a model is laid out over devices.

include "mlir/Pass/PassBase.td"

def SearchLayoutPass : Pass<"raddle-search-layout", "mlir::ModuleOp"> {
  let summary = "Choose the mesh, and the layout of every tensor on it";
  let description = [{
    Simulates the layouts of `@main` that the options allow, and keeps the
    fastest that fits. Ensures: `dist.parallel`. In training or in a pipeline,
    `plan.layer` marks, of which one starts each chunk but the first. With
    several devices or microbatches, `dist.mesh`, `dist.summary`, sharded types,
    and a `dist.reshard` wherever a tensor's layout changes.
  }];
  let options = [
    Option<"devices", "devices", "int64_t", "0",
           "The number of devices; by default, the product of the pinned axes">,
    Option<"parallel", "parallel", "std::string", "\"\"", "The pins, such as dp=2,tp=2">,
    Option<"machines", "cluster", "std::string", "\"\"", "The devices, such as h100:64">,
    Option<"optimizer", "optimizer", "std::string", "\"adamw\"", "sgd or adamw">
  ];
  let dependentDialects = ["::raddle::dist::DistDialect", "::raddle::plan::PlanDialect"];
}
