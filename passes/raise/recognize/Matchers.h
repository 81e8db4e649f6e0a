// Small patterns that several composites contain.

#ifndef RADDLE_PASSES_RAISE_RECOGNIZE_MATCHERS_H
#define RADDLE_PASSES_RAISE_RECOGNIZE_MATCHERS_H

#include "passes/raise/Rules.h"

namespace raddle::raising {

/// Whether `found` is `expected`, but for the rounding of a few constants to
/// the float type `elementType`.
bool isNearly(double found, double expected, Type elementType);

/// Whether the float type `type` holds every value of `other`.
bool isAtLeastAsPrecise(Type type, Type other);

/// Looks through casts between floats that are at least as precise as
/// `elementType`. A composite of that type may round as it likes within them.
Value skipCasts(Value tensor, Type elementType);

/// `tensor * factor`.
struct Scaled {
  Value tensor;
  double factor;
};
/// Matches a product with, or a quotient by, a positive finite splat.
std::optional<Scaled> matchScaled(Value tensor);

/// The operands of a commutative operation, in both orders.
inline std::array<std::pair<Value, Value>, 2> bothOrders(BinaryOp op) {
  return {{{op.getLhs(), op.getRhs()}, {op.getRhs(), op.getLhs()}}};
}

} // namespace raddle::raising

#endif // RADDLE_PASSES_RAISE_RECOGNIZE_MATCHERS_H
