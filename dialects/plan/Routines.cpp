// Verifies the operations that join functions into one run.

#include "dialects/plan/Routines.h"

#define GET_OP_CLASSES
#include "dialects/plan/Routines.cpp.inc"

namespace raddle::plan {

template <typename... Ops> static void registerOps(Dialect &dialect) {
  (RegisteredOperationName::insert<Ops>(dialect), ...);
}

void registerRoutineOps(PlanDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialects/plan/Routines.cpp.inc"
      >(dialect);
}

static LogicalResult verifyVariableUse(Operation *op, FlatSymbolRefAttr name,
                                       Value tensor,
                                       SymbolTableCollection &symbols) {
  auto variable = symbols.lookupNearestSymbolFrom<VariableOp>(op, name);
  if (!variable)
    return op->emitOpError("names no variable");
  if (variable.getType() != tensor.getType())
    return op->emitOpError("does not have the type of its variable");
  return success();
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyVariableUse(*this, getVariableAttr(), getResult(), symbols);
}

LogicalResult WriteOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyVariableUse(*this, getVariableAttr(), getValue(), symbols);
}

LogicalResult GradientOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyVariableUse(*this, getVariableAttr(), getValue(), symbols);
}

LogicalResult PauseOp::verify() {
  if (!llvm::equal(getOperandTypes(), getResultTypes()))
    return emitOpError("must give what it takes");
  return success();
}

} // namespace raddle::plan
