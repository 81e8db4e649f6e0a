// How a function's backward part gets the values of its forward part.

#ifndef RADDLE_PASSES_AUTODIFF_RECOMPUTATION_H
#define RADDLE_PASSES_AUTODIFF_RECOMPUTATION_H

#include "dialects/plan/Routines.h"

namespace raddle {

enum class Recompute : uint8_t {
  None,      ///< Only what costs next to nothing.
  Selective, ///< All but products, attention and reducing collectives.
  Full,      ///< Each layer, from its inputs.
};

/// Forward values from which all that is used after `pause` can be computed
/// again. The `written` variables may have changed by then.
DenseSet<Value> chooseSavedValues(plan::PauseOp pause, Recompute policy,
                                  const DenseSet<Attribute> &written);

/// Replaces the empty `pause` by one that carries the `saved` values. What else
/// is used after it is computed again, once between two layer marks.
void separateParts(plan::PauseOp pause, const DenseSet<Value> &saved);

} // namespace raddle

#endif // RADDLE_PASSES_AUTODIFF_RECOMPUTATION_H
