// What a model that generates says about its cache and its positions.
//
// `@main` takes the ports that `format::Port::Setting` lists for generation.

#ifndef RADDLE_DIALECTS_GRAPH_GENERATION_H
#define RADDLE_DIALECTS_GRAPH_GENERATION_H

#include "dialects/graph/Ops.h"

#include "mlir/IR/BuiltinOps.h"

#define GET_OP_CLASSES
#include "dialects/graph/Generation.h.inc"

namespace raddle::graph {

/// Part of the dialect's initialization.
void registerGenerationOps(GraphDialect &dialect);

/// As in `format::Generation`: 0 stands for no limit.
struct Generation {
  int64_t maxPositions = 0;
  int64_t window = 0;
};

/// Nothing unless the model generates.
std::optional<Generation> getGeneration(ModuleOp module);
void setGeneration(ModuleOp module, Generation generation);

/// The symbol for the number of pages in each cache.
Size cachePages(MLIRContext *context);
/// Whether a tensor of this type is a cache.
bool isCache(TensorType type);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_GENERATION_H
