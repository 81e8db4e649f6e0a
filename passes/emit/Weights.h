// From `plan.weight` operations to the bytes of a plan, or to its recipes.

#ifndef RADDLE_PASSES_EMIT_WEIGHTS_H
#define RADDLE_PASSES_EMIT_WEIGHTS_H

#include "dialects/graph/Types.h"
#include "runtime/format/PlanWriter.h"
#include "runtime/format/Recipe.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::emit {

/// The tensors at the leaves of the weights' recipes.
struct Ingredients {
  /// What the model holds. Until its weight is appended, a `BLOB` indexes this.
  std::vector<format::Recipe> data;
  /// One for each of the manifest's sources, or none for a weightless plan.
  std::vector<format::Recipe> sources;
};

/// Adds the weights with their recipes, and in training the state. Tensors for
/// which the model has no data come from `weightsPath`; if that is empty, they
/// become the plan's sources.
Result<Ingredients> describeWeights(ModuleOp module,
                                    const std::string &weightsPath,
                                    format::Manifest &manifest);

/// Replaces the weight's recipes by the blobs that they make. If they need a
/// source that is not at hand, they stay, and only their data is stored.
Status appendWeight(const Ingredients &ingredients, format::PlanWriter &writer,
                    format::Weight &weight);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_WEIGHTS_H
