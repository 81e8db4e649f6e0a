// From `plan.weight` operations to the bytes of a plan.

#ifndef RADDLE_PASSES_EMIT_WEIGHTS_H
#define RADDLE_PASSES_EMIT_WEIGHTS_H

#include "dialects/graph/Types.h"
#include "runtime/format/PlanWriter.h"
#include "runtime/format/Recipe.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::emit {

/// How to make a weight: one recipe for each rank, or one for all.
using RankRecipes = std::vector<format::Recipe>;

/// Adds the weights, without their blobs, and returns their recipes.
Result<std::vector<RankRecipes>> describeWeights(func::FuncOp main,
                                                 format::Manifest &manifest);

/// Runs the recipes, and records their blobs in `weight`.
Status appendWeight(const RankRecipes &recipes, format::PlanWriter &writer,
                    format::Weight &weight);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_WEIGHTS_H
