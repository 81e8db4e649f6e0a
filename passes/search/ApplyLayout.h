// Lays a model's forward graph out for given numbers of ranks.

#ifndef RADDLE_PASSES_SEARCH_APPLYLAYOUT_H
#define RADDLE_PASSES_SEARCH_APPLYLAYOUT_H

#include "passes/search/CostModel.h"
#include "passes/search/ParallelOptions.h"

namespace raddle {

/// The mesh for the pins of `settings`, in which a key that is not pinned is
/// off. Any `shares` cover the ranks along the `dp` axis: `dp / ep` of them.
dist::MeshAttr meshOf(const ParallelOptions &settings, MLIRContext *context,
                      ArrayRef<dist::BatchShare> shares = {});

/// A copy of `model`, in no module, with the cheapest layouts on `mesh` that
/// honour `settings`. Its function type may differ from the model's. The error
/// is a clause that names the obstacle, such as "tp has nothing to split, as
/// the model multiplies by no matrix of weights".
llvm::Expected<OwningOpRef<func::FuncOp>>
layOut(func::FuncOp model, const ParallelOptions &settings, dist::MeshAttr mesh,
       CostModel &costs);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_APPLYLAYOUT_H
