// The part of a manifest that says what a rank runs.

#ifndef RADDLE_PASSES_EMIT_PROGRAM_H
#define RADDLE_PASSES_EMIT_PROGRAM_H

#include "passes/emit/SizeTable.h"
#include "runtime/format/Status.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::emit {

/// Adds the kernels, and each stage's program. Weights are numbered in the
/// order of their operations.
Status describePrograms(ModuleOp module, SizeTable &sizes,
                        format::Manifest &manifest);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_PROGRAM_H
