// From a compiled program to its plan file.

#ifndef RADDLE_PASSES_EMIT_PLANFILE_H
#define RADDLE_PASSES_EMIT_PLANFILE_H

#include "dialects/graph/Types.h"
#include "passes/codegen/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::emit {

/// Told, on another thread, how many weights are stored out of how many.
using Progress = function_ref<void(size_t stored, size_t weights)>;

/// Writes `program`, which has been through every phase, whole or not at all.
/// Weights pass through memory a piece at a time. Those that the model lacks
/// come from `weightsPath`, or else make the plan weightless. Reports failures
/// as diagnostics. There are several `targets` only for several kinds of GPU.
LogicalResult writePlan(ModuleOp program, ArrayRef<Target> targets,
                        const std::string &weightsPath, const std::string &path,
                        Progress progress);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_PLANFILE_H
