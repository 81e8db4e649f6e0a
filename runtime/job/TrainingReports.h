// What the ranks of a training job report, and what a recovery comes to.

#ifndef RADDLE_RUNTIME_JOB_TRAININGREPORTS_H
#define RADDLE_RUNTIME_JOB_TRAININGREPORTS_H

#include "runtime/format/Status.h"

#include <cstdint>

namespace raddle::runtime {

struct StepReport {
  int64_t step = 0;
  double loss = 0;
  double learningRate = 0;
  /// Before clipping.
  double gradientNorm = 0;
  /// Without saving and evaluating.
  double seconds = 0;
  uint64_t tokens = 0;
};

struct EvaluationReport {
  int64_t step = 0;
  /// NaN if nothing counted.
  double loss = 0;
  uint64_t rows = 0;
  /// Those that fill no batch.
  uint64_t rowsLeftOver = 0;
  double seconds = 0;
};

/// A rank has written its part of a snapshot.
struct SnapshotReport {
  int64_t step = 0;
  int generation = 0;
  /// How many ranks write one.
  int parts = 0;
};

/// Where a rank stands when it halts.
struct Standing {
  /// It has the state after this step, or no usable state.
  std::optional<int64_t> step;
  /// It was in the next step, and can finish it if that has committed.
  bool canRollForward = false;
  /// The last step that it has seen commit in this epoch; step 0 if none.
  StepReport lastCommit;
};

/// Where the ranks' state comes from. Each is the fallback of the one before.
enum class RecoveryLevel : uint8_t {
  Rebuild,
  Replica,
  Snapshot,
  Checkpoint,
  Weights,
};

struct RecoveryReport {
  RecoveryLevel level = RecoveryLevel::Rebuild;
  /// Training goes on after it.
  int64_t step = 0;
  /// From noticing the fault until every rank was ready.
  double seconds = 0;
};

/// Every rank has the same.
struct Outcome {
  int64_t lastStep = 0;
  /// If the step after that did not commit, these are its results.
  bool hasDiverged = false;
  double loss = 0;
  double lossWeight = 0;
  double gradientNorm = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGREPORTS_H
