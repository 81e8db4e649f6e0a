// Bounds on a number, and the arithmetic that keeps them true.

#ifndef RADDLE_PASSES_DECODE_INTERVAL_H
#define RADDLE_PASSES_DECODE_INTERVAL_H

#include "dialects/graph/Ops.h"

#include <cmath>

namespace raddle::decode {

/// The numbers from `low` to `high`. The widest one, the default, holds NaN
/// too. A truth value is 0 or 1.
struct Interval {
  double low = -HUGE_VAL, high = HUGE_VAL;

  /// The least interval that holds all of `numbers`.
  static Interval around(ArrayRef<double> numbers);
  static Interval ofTruth(bool mayBeFalse, bool mayBeTrue) {
    return {mayBeFalse ? 0.0 : 1.0, mayBeTrue ? 1.0 : 0.0};
  }

  bool isUnknown() const { return low == -HUGE_VAL && high == HUGE_VAL; }
  bool isPoint() const { return low == high; }
  bool holds(double number) const { return low <= number && number <= high; }
  Interval join(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

/// These are on real numbers; `storeAs` rounds the result.
Interval apply(graph::UnaryKind kind, Interval input);
Interval apply(graph::BinaryKind kind, Interval lhs, Interval rhs);
Interval apply(graph::Predicate predicate, Interval lhs, Interval rhs);

/// What `graph.cast` to `elementType` makes of these numbers.
Interval storeAs(Type elementType, Interval numbers);

/// Takes a symbol that has no bound of its own to be below `limit`.
Interval rangeOf(Size size, int64_t limit);

} // namespace raddle::decode

#endif // RADDLE_PASSES_DECODE_INTERVAL_H
