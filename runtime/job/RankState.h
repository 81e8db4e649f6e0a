// Moves one rank's weights and optimizer state to and from the disk and the
// snapshots.

#ifndef RADDLE_RUNTIME_JOB_RANKSTATE_H
#define RADDLE_RUNTIME_JOB_RANKSTATE_H

#include "runtime/checkpoint/ShardWriter.h"
#include "runtime/exec/Executor.h"
#include "runtime/job/SnapshotLayout.h"
#include "runtime/job/TrainingLink.h"
#include "runtime/job/TrainingProtocol.h"

#include <atomic>

namespace raddle::runtime {

class RankState {
public:
  using Clock = std::chrono::steady_clock;

  /// The arguments must outlive it.
  RankState(const format::PlanFile &plan, int rank, Executor &executor,
            TrainingLink &link);

  Status open(const TrainOptions &options,
              const format::FileDescriptor &snapshotFile);

  // Each of these fills the whole state.
  Status loadFirstValues(const std::string &weightsPath);
  Status loadCheckpoint(const std::string &path);
  Status loadSnapshot(int generation);

  /// Writes this rank's share of the state after `step`, and reports it.
  Status snapshot(int64_t step, int generation,
                  const std::vector<bool> &holders);
  /// Whether another would now add little to the time since the last.
  bool affordsSnapshot() const { return Clock::now() >= snapshotDue; }

  /// Copies the state, which has stood still since `stallStart`. The shard is
  /// written, and reported to the supervisor, in the background.
  Status save(const std::string &staging, int64_t step,
              Clock::time_point stallStart);
  bool isSaving() const { return isWriting; }

private:
  struct SavedVariable {
    int index;
    /// Its values in the last save.
    std::span<const std::byte> copy;
  };

  using Source =
      std::function<Result<std::optional<format::Recipe>>(int variable)>;
  /// A variable for which `source` has no values becomes zero.
  Status load(const Source &source);
  std::span<std::byte> find(const SnapshotLayout::Place &place,
                            int generation) const;
  void scheduleSnapshot(Clock::duration cost);
  checkpoint::Piece pieceOf(int variable) const;
  const format::StateTensor &tensorOf(int variable) const;
  Status checkCopiesAreFinite() const;

  const format::PlanFile &plan;
  int rank;
  Executor &executor;
  TrainingLink &link;
  /// A new executor's variables are zero.
  bool hasLoaded = false;

  SnapshotLayout layout;
  format::Mapping snapshots;
  /// Never, unless the job chooses its own interval.
  Clock::time_point snapshotDue = Clock::time_point::max();

  std::vector<SavedVariable> saved;
  double stallSeconds = 0;
  std::atomic<bool> isWriting = false;
  /// Its thread uses the other members, so it is destroyed first.
  std::optional<checkpoint::ShardWriter> writer;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RANKSTATE_H
