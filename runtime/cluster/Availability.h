// How much of a job's time survives its faults, and what to save how often.

#ifndef RADDLE_RUNTIME_CLUSTER_AVAILABILITY_H
#define RADDLE_RUNTIME_CLUSTER_AVAILABILITY_H

#include <array>
#include <cstdint>
#include <vector>

namespace raddle::cluster {

/// Faults come at a constant rate, also during saves and recoveries, but not
/// while the job waits for a repair. One that interrupts a recovery starts it
/// again, at the later of their two levels.
struct FaultModel {
  /// The first two lose only the step or the save in hand, and the others go
  /// back to the state that they name. All but the first send a device to be
  /// repaired.
  enum Level : uint8_t { kRebuild, kReplica, kSnapshot, kCheckpoint, kLevels };

  struct Recovery {
    /// Of all faults, those that need this level. The shares add up to 1.
    double share = 0;
    /// From the fault to the next step's start, with a device at hand.
    double seconds = 0;
  };

  int64_t devices = 1;
  /// Of the whole job.
  double faultsPerSecond = 0;
  /// The mean. Any number of devices can be under repair at once.
  double repairSeconds = 0;
  /// More than 0.
  double stepSeconds = 1;
  /// For which a save stops the steps.
  double snapshotSeconds = 0, checkpointSeconds = 0;
  /// For which a checkpoint is then written, while the steps go on.
  double writeSeconds = 0;
  std::array<Recovery, kLevels> levels;

  /// Sets the levels' shares. The first two arguments are those of `Faults`.
  void shareOut(double transientShare, double correlatedShare,
                bool hasReplicas) {
    double lasting = 1 - transientShare;
    levels[kRebuild].share = transientShare;
    levels[hasReplicas ? kReplica : kSnapshot].share =
        lasting * (1 - correlatedShare);
    levels[kCheckpoint].share = lasting * correlatedShare;
  }
};

/// What a job does to guard against faults.
struct Precautions {
  int64_t checkpointSteps = 1;
  /// Counted from each checkpoint. With 0, the faults that need a snapshot go
  /// back to the checkpoint.
  int64_t snapshotSteps = 0;
  int64_t spares = 0;
};

/// The long-run share of the time that goes into steps that are kept.
double goodputOf(const FaultModel &model, const Precautions &precautions);

/// The intervals of most goodput, up to a day, with the checkpoint's a multiple
/// of the snapshot's; and the spares that give most goodput for each device,
/// themselves included.
Precautions recommendPrecautions(const FaultModel &model);

struct GoodputPoint {
  int64_t checkpointSteps = 0;
  double goodput = 0;
};

/// For checkpoints from 32 times as often as in `precautions` to 32 times as
/// seldom, in that order. Their own interval is among them.
std::vector<GoodputPoint> sweepCheckpoints(const FaultModel &model,
                                           Precautions precautions);

} // namespace raddle::cluster

#endif // RADDLE_RUNTIME_CLUSTER_AVAILABILITY_H
