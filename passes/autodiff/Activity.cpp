// Follows a function forwards from what trains.

#include "passes/autodiff/Activity.h"

#include "dialects/graph/gradients/Adjoints.h"
#include "dialects/plan/Routines.h"

namespace raddle {

DenseSet<Value> findActiveValues(func::FuncOp function) {
  SymbolTableCollection symbols;
  auto trains = [&](Operation *op) {
    if (auto receive = dyn_cast<plan::ReceiveOp>(op))
      return receive.getTrains();
    auto read = dyn_cast<plan::ReadOp>(op);
    if (!read)
      return false;
    auto variable = symbols.lookupNearestSymbolFrom<plan::VariableOp>(
        op, read.getVariableAttr());
    return variable && variable.getTrains();
  };
  DenseSet<Value> active;
  for (Operation &op : function.getOps()) {
    if (trains(&op) && isa<FloatType>(graph::elementTypeOf(op.getResult(0))))
      active.insert(op.getResult(0));
    graph::spreadActivity(&op, active);
  }
  return active;
}

} // namespace raddle
