// Fills in the model that `raddle plan` uses, with measurements.

#include "runtime/job/recovery/Pacer.h"

#include "runtime/cluster/Cluster.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace raddle::runtime {

using cluster::FaultModel;

Pacer::Pacer(const SnapshotLayout &layout, int devices,
             double failuresPerHour) {
  constexpr double kGuessedBytesPerSecond = 1e9;
  cluster::Faults faults;
  double copySeconds = static_cast<double>(layout.generationBytes()) / devices /
                       kGuessedBytesPerSecond;
  model = {.devices = devices,
           .faultsPerSecond = devices * failuresPerHour / 3600,
           .repairSeconds = faults.repairSeconds,
           .snapshotSeconds = copySeconds,
           .checkpointSeconds = copySeconds,
           .writeSeconds = copySeconds};
  model.shareOut(faults.transientShare, faults.correlatedShare,
                 std::ranges::all_of(layout.boxes(), [](const auto &box) {
                   return box.replicas.size() > 1;
                 }));
}

void Pacer::noteStep(double seconds) {
  totalStepSeconds += seconds;
  // The first steps are slow, and weigh ever less.
  hasNews |= std::has_single_bit(static_cast<uint64_t>(++stepCount));
}

void Pacer::noteSave(const SaveReport &report) {
  model.checkpointSeconds = report.stallSeconds;
  model.writeSeconds = report.seconds;
  hasNews = true;
}

void Pacer::noteRecovery(const RecoveryReport &report) {
  static_assert(int(RecoveryLevel::Checkpoint) == FaultModel::kCheckpoint);
  model.levels[int(std::min(report.level, RecoveryLevel::Checkpoint))].seconds =
      report.seconds;
}

bool Pacer::reconsider() {
  if (!std::exchange(hasNews, false) || model.faultsPerSecond == 0 ||
      totalStepSeconds == 0)
    return false;
  model.stepSeconds = totalStepSeconds / static_cast<double>(stepCount);
  cluster::Precautions best = cluster::recommendPrecautions(model);
  Intervals next = {
      static_cast<double>(best.checkpointSteps) * model.stepSeconds,
      best.snapshotSteps == 0
          ? INFINITY
          : static_cast<double>(best.snapshotSteps) * model.stepSeconds};
  return std::exchange(current, next) != next;
}

} // namespace raddle::runtime
