// Rewrites that let a split of the weights reach through attention's heads.

#ifndef RADDLE_PASSES_SEARCH_EXPOSESPLITS_H
#define RADDLE_PASSES_SEARCH_EXPOSESPLITS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

/// Where a product with weights is only ever used in slices, as a fused query,
/// key and value projection is, multiplies by each slice of the weights
/// instead. Each of them can then be split by heads. It leaves dead operations
/// behind.
void separateFusedProjections(mlir::func::FuncOp function);

/// Where attention has fewer key-value heads than `ranks`, repeats them so that
/// the query heads can still be split, and lets their projections replicate.
void repeatScarceHeads(mlir::func::FuncOp function, int64_t ranks);

/// Lets the small product that chooses each token's experts stay whole.
void letRoutersReplicate(mlir::func::FuncOp function);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_EXPOSESPLITS_H
