// The passes that choose how a model is laid out over devices.

#ifndef RADDLE_PASSES_SEARCH_PASSES_H
#define RADDLE_PASSES_SEARCH_PASSES_H

#include "passes/search/SearchRequest.h"

#include "mlir/Pass/Pass.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/search/Passes.h.inc"

/// Chooses the mesh and every tensor's sharding, and records `dist.parallel`.
void buildSearchPipeline(OpPassManager &passes, const SearchRequest &request);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_PASSES_H
