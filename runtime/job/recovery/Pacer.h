// Chooses how often a job saves, from the costs that it measures.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_PACER_H
#define RADDLE_RUNTIME_JOB_RECOVERY_PACER_H

#include "runtime/cluster/Availability.h"
#include "runtime/job/TrainingObserver.h"
#include "runtime/job/recovery/SnapshotLayout.h"

namespace raddle::runtime {

/// Until a save has been measured, its cost is guessed from its size.
class Pacer {
public:
  /// `failuresPerHour` is that of one device, or 0 if it is not known.
  Pacer(const SnapshotLayout &layout, int devices, double failuresPerHour);

  void noteStep(double seconds);
  void noteSnapshot(double seconds) { model.snapshotSeconds = seconds; }
  void noteSave(const SaveReport &report);
  void noteRecovery(const RecoveryReport &report);

  const Intervals &intervals() const { return current; }
  /// Asks the availability model again, if much has been learnt since it last
  /// did, and says whether the intervals have changed.
  bool reconsider();

private:
  cluster::FaultModel model;
  double totalStepSeconds = 0;
  int64_t stepCount = 0;
  bool hasNews = false;
  Intervals current;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_PACER_H
