// The shard and partition phases.

#include "passes/partition/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace raddle {

void buildShardPipeline(OpPassManager &passes) {
  passes.addPass(createInsertCollectivesPass());
  passes.addPass(createFormReduceScatterPass());
  passes.addPass(createVerifyShardingPass());
}

void buildPartitionPipeline(OpPassManager &passes) {
  passes.addPass(createLowerToRankPass());
  passes.addPass(createRouteTokensPass());
}

} // namespace raddle
