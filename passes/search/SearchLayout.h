// Chooses the mesh, and the layout of every tensor on it.

#ifndef RADDLE_PASSES_SEARCH_SEARCHLAYOUT_H
#define RADDLE_PASSES_SEARCH_SEARCHLAYOUT_H

#include "passes/search/SmallerLayouts.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

/// Does the work of `raddle-search-layout`, and says what it found.
FailureOr<simulate::Choice> searchLayout(ModuleOp module,
                                         const SearchRequest &request);

/// Chooses as `chooseSmallerLayouts` does. `module`, which it leaves as it is,
/// is a model that `searchLayout` would accept with `request`.
FailureOr<SmallerLayouts> searchSmallerLayouts(ModuleOp module,
                                               const SearchRequest &request,
                                               int64_t minDevices);

/// "b=1, s=128": the sizes at which the model is priced, if any may vary.
std::string describeExampleSizes(ModuleOp module);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_SEARCHLAYOUT_H
