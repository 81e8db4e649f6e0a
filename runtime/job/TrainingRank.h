// The training loop of one worker.

#ifndef RADDLE_RUNTIME_JOB_TRAININGRANK_H
#define RADDLE_RUNTIME_JOB_TRAININGRANK_H

#include "runtime/data/Prefetcher.h"
#include "runtime/job/RankState.h"
#include "runtime/job/StepPorts.h"
#include "runtime/job/StepSigner.h"

namespace raddle::runtime {

/// Whatever it does follows from its orders and from the outputs of the steps,
/// which every rank has alike. So the ranks stay in step with no word from the
/// supervisor.
class TrainingRank {
public:
  /// The references must outlive it.
  TrainingRank(const format::PlanFile &plan, const Placement &placement,
               Executor &executor, TrainingLink &link, Assignment assignment);

  /// Opens the data. The rank has no state until it is restored.
  Status open(const format::FileDescriptor &snapshots);
  const Standing &standing() const { return stand; }

  // These need no peers.
  /// Sends what it remembers of `loggedStep` and later, which the supervisor
  /// may have missed.
  void retell(int64_t loggedStep) const;
  Status lend(const Briefing &briefing);
  Status restore(const Briefing &briefing);
  Status awaitSave();

  /// Goes on from the restored state until the last save has been reported.
  Result<Outcome> run(const Order &order);

private:
  using Clock = std::chrono::steady_clock;

  /// Finishes the step of `order`, unless the rank has done so.
  Status rollForward(const Order &order);
  Status trace();
  /// Trains until step `last`, or until the job stops.
  Status trainUntil(int64_t last);
  Status trainOneStep();
  /// Finds the step's gradients, but stops short of its commit, and gives what
  /// `digest` does.
  Result<uint64_t> rehearse();
  Result<uint64_t> digest(const StepOutputs &outputs);
  /// Sends, and remembers, what the log is to say of the last step.
  void tell(Message message);
  Status snapshot();
  /// Whether the last snapshot is safe, so that the one before may go.
  bool isSnapshotKept() const { return link.keptStep() >= unkeptStep; }
  /// What follows the update, before the next step may begin.
  Status keepState(Votes votes);
  Status evaluateIfDue();
  Status evaluate();
  /// Does nothing if this step is saved, or the job saves nothing.
  Status save();
  Votes castVotes() const;
  /// Whether the last step's number is a multiple of `interval`.
  bool isDue(std::optional<int64_t> interval) const;
  int64_t lastStep() const { return *stand.step; }

  const format::Manifest &manifest;
  int rank;
  Executor &executor;
  TrainingLink &link;
  const Assignment assignment;
  const TrainOptions &options = assignment.options;

  StepPorts ports;
  RankState state;
  StepSigner signer;
  std::optional<Dataset> data;
  std::optional<Dataset> evaluationData;
  std::optional<Prefetcher> batches;

  Standing stand;
  Clock::time_point savedAt;
  /// What it has told of its last steps.
  std::deque<std::pair<int64_t, Message>> history;

  // These begin afresh in each epoch.
  int64_t savedStep = 0;
  int64_t evaluatedStep = 0;
  /// That of the newest snapshot.
  int generation = 0;
  bool awaitsKept = false;
  /// If so, the step of that snapshot; or -1.
  int64_t unkeptStep = -1;
  bool isStopping = false;
  /// The outputs of a step that was not finite.
  std::optional<StepOutputs> divergence;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGRANK_H
