// The operations of the plan dialect.

#ifndef RADDLE_DIALECTS_PLAN_OPS_H
#define RADDLE_DIALECTS_PLAN_OPS_H

#include "dialects/graph/Ops.h"

#include "mlir/IR/SymbolTable.h"

#include "dialects/plan/Dialect.h.inc"
#include "dialects/plan/Enums.h.inc"
#define GET_OP_CLASSES
#include "dialects/plan/Ops.h.inc"

#endif // RADDLE_DIALECTS_PLAN_OPS_H
