// Moves one rank's weights and optimizer state to and from the disk and the
// snapshots.

#ifndef RADDLE_RUNTIME_JOB_RANKSTATE_H
#define RADDLE_RUNTIME_JOB_RANKSTATE_H

#include "runtime/checkpoint/ShardWriter.h"
#include "runtime/exec/Executor.h"
#include "runtime/job/TrainingLink.h"
#include "runtime/job/TrainingProtocol.h"
#include "runtime/job/recovery/SnapshotFile.h"

#include <atomic>

namespace raddle::runtime {

inline double secondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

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
  Status loadSnapshot(Snapshot snapshot);

  /// From now on, the rank shares the work of snapshots with `sharers`.
  void beginEpoch(const std::vector<int> &sharers);
  /// Writes and reports this rank's share. A loan is neither audited nor timed.
  Status snapshot(Snapshot snapshot, bool isLoan);
  /// Whether it is time for another, which adds little to the time since the
  /// last, and takes little of the machine's memory.
  bool affordsSnapshot() const;

  /// If the job compares its replicas, reports the hashes of this rank's. That
  /// is also done after each copy for a snapshot or a save, before its report.
  Status audit(int64_t step);
  std::optional<int64_t> auditedStep() const { return lastAudit; }
  Result<uint64_t> hashGradients();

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
  checkpoint::Piece pieceOf(int variable) const;
  const format::StateTensor &tensorOf(int variable) const;
  Status checkCopiesAreFinite() const;

  const format::PlanFile &plan;
  int rank;
  Executor &executor;
  TrainingLink &link;
  /// A new executor's variables are zero.
  bool hasLoaded = false;

  SnapshotFile snapshots;
  std::vector<SnapshotLayout::Place> share;
  bool isShareModest = false;
  Clock::time_point snapshotTime = Clock::now();
  /// Of the last one.
  std::optional<double> snapshotSeconds;

  bool audits = false;
  int64_t auditCount = 0;
  std::optional<int64_t> lastAudit;

  /// Held from the start of a save until it may be reported.
  std::mutex saveMutex;
  std::vector<SavedVariable> saved;
  double stallSeconds = 0;
  std::atomic<bool> isWriting = false;
  /// Its thread uses the other members, so it is destroyed first.
  std::optional<checkpoint::ShardWriter> writer;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RANKSTATE_H
