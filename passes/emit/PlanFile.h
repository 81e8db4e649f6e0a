// From a compiled program to its plan file.

#ifndef RADDLE_PASSES_EMIT_PLANFILE_H
#define RADDLE_PASSES_EMIT_PLANFILE_H

#include "dialects/graph/Types.h"
#include "passes/codegen/Target.h"
#include "passes/emit/Attachments.h"
#include "passes/emit/Plugins.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::emit {

/// Told, on another thread, how many weights are stored out of how many.
using Progress = function_ref<void(size_t stored, size_t weights)>;

struct PlanOptions {
  /// Several only for several kinds of GPU.
  ArrayRef<Target> targets;
  /// Holds the weights that the model lacks. Without it, such a plan is
  /// weightless.
  std::string weightsPath;
  /// Of one device; 0 if it is not known.
  double failuresPerHour = 0, deviceWatts = 0, pricePerHour = 0;
  Attachments attachments;
  PluginPaths plugins;
};

/// Writes `program`, which has been through every phase, whole or not at all.
/// `smaller` are the same training for ever fewer devices. Weights pass through
/// memory a piece at a time. Reports failures as diagnostics.
LogicalResult writePlan(ModuleOp program, ArrayRef<ModuleOp> smaller,
                        const PlanOptions &options, const std::string &path,
                        Progress progress);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_PLANFILE_H
