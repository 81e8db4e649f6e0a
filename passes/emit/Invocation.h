// Describes the call of a plug-in.

#ifndef RADDLE_PASSES_EMIT_INVOCATION_H
#define RADDLE_PASSES_EMIT_INVOCATION_H

#include "dialects/plan/Steps.h"
#include "passes/emit/SizeTable.h"

namespace raddle::emit {

/// `run` is of `kernel`, which is a custom call. It sets all but the operator.
void describeInvocation(plan::RunOp run, plan::KernelOp kernel,
                        SizeTable &sizes, format::Invocation &invocation);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_INVOCATION_H
