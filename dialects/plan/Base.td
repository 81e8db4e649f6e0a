// The plan dialect.

#ifndef RADDLE_PLAN_BASE
#define RADDLE_PLAN_BASE

include "dialects/graph/Interfaces.td"
include "mlir/IR/SymbolInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::raddle::plan";
  let summary = "What one rank runs: kernels, stored weights and collectives";
  let description = "Its tensors are one rank's own, dense and row-major.";
  let dependentDialects = ["::raddle::graph::GraphDialect"];
}

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

#endif // RADDLE_PLAN_BASE
