// The training loop of one worker.

#ifndef RADDLE_RUNTIME_JOB_TRAININGRANK_H
#define RADDLE_RUNTIME_JOB_TRAININGRANK_H

#include "runtime/data/Prefetcher.h"
#include "runtime/job/RankState.h"
#include "runtime/job/StepPorts.h"

namespace raddle::runtime {

/// Whatever it does follows from its assignment and from the outputs of the
/// steps, which every rank has alike. So the ranks stay in step with no word
/// from the supervisor.
class TrainingRank {
public:
  /// The references must outlive it.
  TrainingRank(const format::PlanFile &plan, int rank, Executor &executor,
               const SupervisorLink &link, Assignment assignment);

  /// Returns when the last save has been reported, even after a failure.
  Result<Outcome> run();

  /// Has the effect of the supervisor's `Stop`. Safe in a signal handler.
  static void requestStop();

private:
  using Clock = std::chrono::steady_clock;

  Status load();
  Status loop();
  /// Trains until step `last`, or until the job stops.
  Status trainUntil(int64_t last);
  Status trainOneStep();
  Status evaluate();
  /// Does nothing if this step is saved, or the job saves nothing.
  Status save();
  Result<Votes> castVotes() const;
  /// Whether the last step's number is a multiple of `interval`.
  bool isDue(std::optional<int64_t> interval) const;

  const format::Manifest &manifest;
  int rank;
  Executor &executor;
  const SupervisorLink &link;
  const Assignment assignment;
  const TrainOptions &options = assignment.options;

  StepPorts ports;
  RankState state;
  std::optional<Dataset> data;
  std::optional<Dataset> evaluationData;
  std::optional<Prefetcher> batches;

  checkpoint::Progress progress = assignment.start;
  int64_t savedStep = progress.step;
  Clock::time_point savedAt;
  bool isStopping = false;
  /// The outputs of a step that was not finite.
  std::optional<StepOutputs> divergence;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGRANK_H
