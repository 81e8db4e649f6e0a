// Holds a rank's keys and values in variables.

#include "dialects/graph/Builder.h"
#include "dialects/graph/CacheOps.h"
#include "dialects/graph/Generation.h"
#include "passes/stage/Passes.h"

namespace raddle {
#define GEN_PASS_DEF_FORMCACHESPASS
#include "passes/stage/Passes.h.inc"

using namespace graph;

static void formCaches(CachedAttentionOp op, size_t layer) {
  graph::Builder b(op.getLoc(), op);
  TokenPlaces places = {op.getPositions(), op.getSequences(),
                        op.getPageTable()};
  auto update = [&](CacheKind kind, StringRef name, Value rows) {
    graph::TensorType type = cacheType(kind, cachePages(b.getContext()), rows);
    OpBuilder outside(op->getParentOp());
    auto variable = plan::VariableOp::create(
        outside, op.getLoc(), (name + "_" + Twine(layer)).str(),
        plan::VariableKind::Temporary, type, /*tensor=*/nullptr,
        b.getArrayAttr({}), b.getArrayAttr({}));
    Value cache = writeCache(
        b, kind, plan::ReadOp::create(b, type, variable.getSymName()), rows,
        places);
    plan::WriteOp::create(b, variable.getSymName(), cache);
    return cache;
  };
  Value keys = update(CacheKind::Keys, "keys", op.getKey());
  Value values = update(CacheKind::Values, "values", op.getValue());

  PagedAttentionOptions options = {.bias = op.getBias(),
                                   .scale = op.getScale().convertToDouble(),
                                   .window = op.getWindow(),
                                   .zeroesMaskedRows =
                                       op.getZeroesMaskedRows()};
  if (op.getCap())
    options.cap = op.getCap()->convertToDouble();
  op.replaceAllUsesWith(
      attendToCache(b, op.getQuery(), keys, values, places, options));
  op.erase();
}

namespace {
struct FormCaches : impl::FormCachesPassBase<FormCaches> {
  void runOnOperation() override {
    auto main = getOperation().lookupSymbol<func::FuncOp>("main");
    if (!main)
      return markAllAnalysesPreserved();
    auto layers = llvm::to_vector(main.getOps<CachedAttentionOp>());
    for (auto [layer, op] : llvm::enumerate(layers))
      formCaches(op, layer);
  }
};
} // namespace
} // namespace raddle
