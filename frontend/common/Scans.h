// Running combinations by any associative function, and the scatters that are
// built on them.

#ifndef RADDLE_FRONTEND_COMMON_SCANS_H
#define RADDLE_FRONTEND_COMMON_SCANS_H

#include "frontend/common/ControlFlow.h"

namespace raddle::frontend {

/// Combines each element of `inputs`, which have one shape, with all before it
/// along `dim`, in a logarithmic number of rounds.
Values associativeScan(
    ModelBuilder &b, ValueRange inputs, int64_t dim,
    function_ref<Values(ValueRange earlier, ValueRange later)> combine);

/// Running products, minima or maxima.
Value accumulate(ModelBuilder &b, graph::BinaryKind kind, Value input,
                 int64_t dim);

/// Combines each of `updates` into the element of `source` at the row-major
/// position that `slots` gives for it. Without `includesSource`, an element
/// that has updates starts from the first of them.
Value scatterCombining(ModelBuilder &b, graph::BinaryKind kind, Value source,
                       Value slots, Value updates, bool includesSource = true);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_SCANS_H
