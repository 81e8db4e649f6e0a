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

/// The state after `step`, in one generation of the hosts' snapshots.
struct Snapshot {
  int64_t step = 0;
  int generation = 0;

  auto operator<=>(const Snapshot &) const = default;
};

/// A rank has written its part of a snapshot.
struct SnapshotReport {
  Snapshot snapshot;
  double seconds = 0;
};

/// The hash of what a rank holds in common with one group of replicas.
struct Digest {
  uint64_t group = 0;
  uint64_t hash = 0;
};

/// The ranks compare their replicas at the same points of an epoch.
struct AuditRound {
  /// Counts those of the epoch.
  int64_t number = 0;
  int64_t step = 0;
};

/// The state after `trustedStep` is the last that is known to be right.
struct Corruption {
  int64_t trustedStep = 0;
  /// After which, or in which, it showed.
  int64_t step = 0;
  /// Set if the evidence points at one rank.
  std::optional<int> suspect;
  std::string finding;
};

/// How long to train between saves, where the user has not said.
struct Intervals {
  double checkpointSeconds = 600;
  /// At least. Infinite if snapshots gain nothing.
  double snapshotSeconds = 0;

  bool operator==(const Intervals &) const = default;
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
  int devices = 0;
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
