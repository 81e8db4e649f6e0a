// Turns the recipes of a manifest into ones that can be run.

#ifndef RADDLE_RUNTIME_FORMAT_WEIGHTRECIPE_H
#define RADDLE_RUNTIME_FORMAT_WEIGHTRECIPE_H

#include "runtime/format/Recipe.h"

namespace raddle::format {

/// Gives the tensor for a `SOURCE` or a `BLOB`.
using LeafFinder = std::function<Result<Recipe>(const WeightRecipe &leaf)>;

/// Fails unless every operation fits its operands, and gives the type and shape
/// that it states. Reads nothing.
Result<Recipe> assemble(const WeightRecipe &recipe, const LeafFinder &findLeaf);

/// The shape of a `Source`, a `StateTensor` or a `WeightRecipe`.
template <typename Message> Shape statedShape(const Message &message) {
  return {message.shape().begin(), message.shape().end()};
}

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_WEIGHTRECIPE_H
