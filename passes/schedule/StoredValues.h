// Which of a graph's tensors the plan stores, and which it computes.

#ifndef RADDLE_PASSES_SCHEDULE_STOREDVALUES_H
#define RADDLE_PASSES_SCHEDULE_STOREDVALUES_H

#include "dialects/graph/Ops.h"

namespace raddle::schedule {

/// Converts weights to a wider type only after the views and joins of them,
/// which can then be part of a recipe for the narrow data.
void delayWideningCasts(Block &body);

/// The tensors to store. Each is a weight or a constant, or is made from them
/// by a recipe; no other operation needs an intermediate value of a recipe.
/// Together they are no larger than their sources.
DenseSet<Value> chooseStoredValues(Block &body);

/// Whether `op` could be a link of a recipe, if its operands were.
bool fitsRecipe(Operation *op);

/// Replaces `tensor` by the `plan.weight` that this returns, whose recipe is a
/// copy of all that leads to it.
Value moveIntoRecipe(Value tensor);

} // namespace raddle::schedule

#endif // RADDLE_PASSES_SCHEDULE_STOREDVALUES_H
