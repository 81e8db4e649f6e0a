// Rewrites that let a split of the sequence reach through to the loss.

#ifndef RADDLE_PASSES_SEARCH_EXPOSESEQUENCE_H
#define RADDLE_PASSES_SEARCH_EXPOSESEQUENCE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

/// Where only some rows of a product with weights are used, as of logits that
/// are shifted against their labels, slices the rows before the product. It
/// leaves dead operations behind.
void sliceRowsEarly(mlir::func::FuncOp function);

/// Where batch and sequence are flattened into rows, as before a loss, does the
/// work on both dimensions instead, since only a major one can be split. It
/// leaves dead operations behind.
void unflattenRows(mlir::func::FuncOp function);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_EXPOSESEQUENCE_H
