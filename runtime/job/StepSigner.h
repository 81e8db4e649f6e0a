// Times a rank's steps, and sends their signatures to the supervisor.

#ifndef RADDLE_RUNTIME_JOB_STEPSIGNER_H
#define RADDLE_RUNTIME_JOB_STEPSIGNER_H

#include "runtime/exec/Executor.h"
#include "runtime/job/TrainingLink.h"
#include "runtime/job/TrainingProtocol.h"
#include "runtime/telemetry/RankMeter.h"

namespace raddle::runtime {

/// Opens no sensor, and sends nothing, unless the job's options call for it.
class StepSigner {
public:
  /// The references must outlive it.
  StepSigner(const format::Manifest &manifest, const TrainOptions &options,
             const Placement &placement, const Executor &executor,
             TrainingLink &link);

  void beginEpoch();
  Status sign(int64_t step, double dataSeconds);
  /// Sends what is left, and restores the clock if the job `isOver`.
  void finish(bool isOver);

private:
  using Clock = std::chrono::steady_clock;

  const Executor &executor;
  TrainingLink &link;
  std::optional<telemetry::RankMeter> meter;

  Clock::time_point signedAt, sentAt;
  double awaitedSeconds = 0;
  Work counted, perStep;
  std::vector<telemetry::Signature> unsent;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_STEPSIGNER_H
