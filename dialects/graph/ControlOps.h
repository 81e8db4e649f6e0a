// The graph operations that look at data to decide what runs.

#ifndef RADDLE_DIALECTS_GRAPH_CONTROLOPS_H
#define RADDLE_DIALECTS_GRAPH_CONTROLOPS_H

#include "dialects/graph/Ops.h"

#include "mlir/IR/SymbolTable.h"

#define GET_OP_CLASSES
#include "dialects/graph/ControlOps.h.inc"

namespace raddle::graph {

/// Part of the dialect's initialization.
void registerControlOps(GraphDialect &dialect);

/// The first branch, loop or bind in `scope`, or null.
Operation *findControlOp(Operation *scope);

// The checks that these operations share with their forms on buffers.

LogicalResult verifyBranch(Operation *op, ArrayRef<FlatSymbolRefAttr> bodies,
                           Value condition, TypeRange inputs, TypeRange outputs,
                           SymbolTableCollection &symbols);
/// `count` may be null.
LogicalResult verifyLoop(Operation *op, FlatSymbolRefAttr body, int64_t carried,
                         Size count, TypeRange inputs, TypeRange outputs,
                         SymbolTableCollection &symbols);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_CONTROLOPS_H
