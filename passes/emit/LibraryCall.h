// Describes a CUDA kernel as a call of cuBLASLt or cuDNN.

#ifndef RADDLE_PASSES_EMIT_LIBRARYCALL_H
#define RADDLE_PASSES_EMIT_LIBRARYCALL_H

#include "dialects/plan/Ops.h"
#include "passes/emit/SizeTable.h"

namespace raddle::emit {

/// Sets the `call` of `kernel` if one call does all that `op` does.
void describeLibraryCall(plan::KernelOp op, SizeTable &sizes,
                         format::Kernel &kernel);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_LIBRARYCALL_H
