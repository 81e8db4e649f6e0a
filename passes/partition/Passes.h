// The passes that turn a sharded model into the program of one rank.

#ifndef RADDLE_PASSES_PARTITION_PASSES_H
#define RADDLE_PASSES_PARTITION_PASSES_H

#include "dialects/graph/Types.h"

#include "mlir/Pass/Pass.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/partition/Passes.h.inc"

/// Makes each change of layout an explicit collective.
void buildShardPipeline(OpPassManager &passes);
/// Lowers to one rank: local types, and `plan.collective`.
void buildPartitionPipeline(OpPassManager &passes);

} // namespace raddle

#endif // RADDLE_PASSES_PARTITION_PASSES_H
