// What a model that generates says about its cache and its positions.

#include "dialects/graph/Generation.h"

#define GET_OP_CLASSES
#include "dialects/graph/Generation.cpp.inc"

namespace raddle::graph {

constexpr StringLiteral kMaxPositionsAttr = "graph.max_positions";
constexpr StringLiteral kWindowAttr = "graph.window";

void registerGenerationOps(GraphDialect &dialect) {
  RegisteredOperationName::insert<CachedAttentionOp>(dialect);
}

LogicalResult CachedAttentionOp::verify() {
  return verifySameElementType(*this,
                               {getQuery(), getKey(), getValue(), getBias()});
}

std::optional<Generation> getGeneration(ModuleOp module) {
  auto maxPositions = module->getAttrOfType<IntegerAttr>(kMaxPositionsAttr);
  auto window = module->getAttrOfType<IntegerAttr>(kWindowAttr);
  if (!maxPositions || !window)
    return std::nullopt;
  return Generation{maxPositions.getInt(), window.getInt()};
}

void setGeneration(ModuleOp module, Generation generation) {
  mlir::Builder b(module);
  module->setAttr(kMaxPositionsAttr,
                  b.getI64IntegerAttr(generation.maxPositions));
  module->setAttr(kWindowAttr, b.getI64IntegerAttr(generation.window));
}

Size cachePages(MLIRContext *context) {
  return symbolSize(context, "cache_pages");
}

bool isCache(TensorType type) {
  return type.getRank() > 0 && type.getDim(0) == cachePages(type.getContext());
}

} // namespace raddle::graph
