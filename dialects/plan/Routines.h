// The plan dialect's operations that join functions into one run.

#ifndef RADDLE_DIALECTS_PLAN_ROUTINES_H
#define RADDLE_DIALECTS_PLAN_ROUTINES_H

#include "dialects/plan/Ops.h"

#define GET_OP_CLASSES
#include "dialects/plan/Routines.h.inc"

namespace raddle::plan {

/// Part of the dialect's initialization.
void registerRoutineOps(PlanDialect &dialect);

} // namespace raddle::plan

#endif // RADDLE_DIALECTS_PLAN_ROUTINES_H
