// Skips the gather half of an all-reduce that is sharded next.

#include "dialects/dist/Ops.h"
#include "passes/partition/Passes.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace raddle {
#define GEN_PASS_DEF_FORMREDUCESCATTERPASS
#include "passes/partition/Passes.h.inc"

static LogicalResult mergeWithAllReduce(dist::KeepShardOp shard,
                                        PatternRewriter &rewriter) {
  auto sum = shard.getInput().getDefiningOp<dist::AllReduceOp>();
  if (!sum || sum.getAxis() != shard.getAxis())
    return rewriter.notifyMatchFailure(shard, "not reduced over this axis");
  // Another user keeps the all-reduce alive, so merging would add traffic.
  if (!sum->hasOneUse())
    return rewriter.notifyMatchFailure(shard, "the full sum is needed");
  rewriter.replaceOpWithNewOp<dist::ReduceScatterOp>(
      shard, shard.getType(), sum.getInput(), shard.getAxisAttr());
  rewriter.eraseOp(sum);
  return success();
}

namespace {
struct FormReduceScatter : impl::FormReduceScatterPassBase<FormReduceScatter> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(mergeWithAllReduce);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
} // namespace raddle
