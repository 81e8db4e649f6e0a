// The compiler, as a list of named phases.

#ifndef RADDLE_PASSES_PIPELINE_H
#define RADDLE_PASSES_PIPELINE_H

#include "passes/search/SearchRequest.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"

namespace raddle {

struct PipelineOptions {
  /// As `Target::named` takes it.
  std::string target;
  /// In a mixed cluster: the newer chips, for which the plan holds code too.
  std::vector<std::string> otherTargets;
  /// "f32", "bf16", "f16", or empty for the model's own types.
  std::string precision;
  bool generates = false;
  /// 4 or 8 to quantise the weights, or else 0.
  int64_t weightBits = 0;
  SearchRequest search;
  /// If set, a phase that fails leaves its input and its passes in this file.
  std::string reproducer;
};

struct Phase {
  StringLiteral name;
  void (*addPasses)(OpPassManager &passes, const PipelineOptions &options);
};

/// In order, from an imported model to a program that `emit::writePlan` takes.
ArrayRef<Phase> phases();

/// Runs the passes of `phase`, and verifies what they leave.
LogicalResult runPhase(const Phase &phase, ModuleOp module,
                       const PipelineOptions &options, TimingScope &timing);

} // namespace raddle

#endif // RADDLE_PASSES_PIPELINE_H
