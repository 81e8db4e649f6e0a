// Removes what a rewrite has left unused.

#ifndef RADDLE_PASSES_DEADOPS_H
#define RADDLE_PASSES_DEADOPS_H

#include "mlir/IR/Block.h"
#include "mlir/IR/Operation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/STLExtras.h"

namespace raddle {

/// Erases each operation that has no effect and no use, or only dead ones.
inline void eraseDeadOps(mlir::Block &block) {
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (mlir::isOpTriviallyDead(&op))
      op.erase();
}

} // namespace raddle

#endif // RADDLE_PASSES_DEADOPS_H
