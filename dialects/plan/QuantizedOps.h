// The plan dialect's operations on quantised weights.

#ifndef RADDLE_DIALECTS_PLAN_QUANTIZEDOPS_H
#define RADDLE_DIALECTS_PLAN_QUANTIZEDOPS_H

#include "dialects/plan/Ops.h"

#define GET_OP_CLASSES
#include "dialects/plan/QuantizedOps.h.inc"

namespace raddle::plan {

/// Part of the dialect's initialization.
void registerQuantizedOps(PlanDialect &dialect);

/// The types of the results of `plan.row_ranges`, `plan.quantize` and
/// `plan.round_rows`, for an operand of this shape.
graph::TensorType rangesType(ArrayRef<Size> matrix);
graph::TensorType blocksType(ArrayRef<Size> matrices, int64_t bits);
graph::TensorType roundedType(ArrayRef<Size> rows);

} // namespace raddle::plan

#endif // RADDLE_DIALECTS_PLAN_QUANTIZEDOPS_H
