// One element at compile time, and the arithmetic that run time does on it.

#ifndef RADDLE_PASSES_RAISE_SIMPLIFY_NUMBER_H
#define RADDLE_PASSES_RAISE_SIMPLIFY_NUMBER_H

#include "dialects/graph/Ops.h"

#include <variant>

namespace raddle::raising {

/// The exact value of an element of any type. A boolean is 0 or 1.
using Number = std::variant<int64_t, double>;

Number toNumber(Attribute element);
TypedAttr toAttribute(Number number, Type elementType);

/// What a pointwise operation gives for one element of each operand. There is
/// nothing if it would fault, or if the bits depend on the target, as those of
/// `exp` do.
std::optional<Number> evaluatePointwise(Operation *op,
                                        ArrayRef<Number> operands);

} // namespace raddle::raising

#endif // RADDLE_PASSES_RAISE_SIMPLIFY_NUMBER_H
