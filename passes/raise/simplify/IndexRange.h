// Bounds on integers that are data, but were made as positions.

#ifndef RADDLE_PASSES_RAISE_SIMPLIFY_INDEXRANGE_H
#define RADDLE_PASSES_RAISE_SIMPLIFY_INDEXRANGE_H

#include "passes/raise/Rules.h"

namespace raddle::raising {

/// Null if nothing is known.
struct IndexRange {
  Size least, greatest;

  explicit operator bool() const { return bool(least); }
};

/// What holds for every element of `tensor`.
IndexRange rangeOf(Value tensor);
bool isNonNegative(Value tensor);

void addIndexRangeRules(RuleSet &rules);

} // namespace raddle::raising

#endif // RADDLE_PASSES_RAISE_SIMPLIFY_INDEXRANGE_H
