// Finds the values that have a gradient.

#ifndef RADDLE_PASSES_AUTODIFF_ACTIVITY_H
#define RADDLE_PASSES_AUTODIFF_ACTIVITY_H

#include "dialects/graph/Types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

/// The floats that depend differentiably on a `plan.read` of a variable that
/// trains, or on a `plan.receive` that trains.
DenseSet<Value> findActiveValues(func::FuncOp function);

} // namespace raddle

#endif // RADDLE_PASSES_AUTODIFF_ACTIVITY_H
