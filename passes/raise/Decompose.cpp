// Replaces composites by the primitives that define them.

#include "dialects/graph/Builder.h"
#include "passes/raise/Passes.h"

namespace raddle {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "passes/raise/Passes.h.inc"

namespace {
struct Decompose : impl::DecomposePassBase<Decompose> {
  using Base::Base;

  bool staysWhole(Operation *op) const {
    if (op->hasTrait<graph::Pointwise>())
      return keepsPointwise;
    return isa<graph::AttentionOp>(op) && !attention &&
           !graph::elementTypeOf(op->getResult(0)).isF64();
  }

  LogicalResult decomposeAll(Block &block) {
    for (auto next = block.begin(); next != block.end();) {
      auto composite = dyn_cast<graph::CompositeOpInterface>(*next++);
      if (!composite || staysWhole(composite))
        continue;
      if (!graph::typeOf(composite->getResult(0)).isReplicated())
        return composite.emitOpError(
            "is sharded; lower the graph to one rank before decomposing it");
      // The parts go next in line, since they may be composites themselves.
      graph::Builder b(composite.getLoc(), &block, next);
      try {
        composite->getResult(0).replaceAllUsesWith(composite.decompose(b));
      } catch (const graph::BuildError &error) {
        return composite.emitOpError("cannot be decomposed: ") << error.what();
      }
      next = std::next(composite->getIterator());
      composite.erase();
    }
    return success();
  }

  void runOnOperation() override {
    for (Block &block : getOperation().getBody())
      if (failed(decomposeAll(block)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace raddle
