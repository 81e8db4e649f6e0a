// The supervisor's part in the saves of a job.

#ifndef RADDLE_RUNTIME_JOB_SAVECOORDINATOR_H
#define RADDLE_RUNTIME_JOB_SAVECOORDINATOR_H

#include "runtime/checkpoint/Folder.h"
#include "runtime/job/EventLog.h"
#include "runtime/job/node/Crew.h"

namespace raddle::runtime {

/// One save is under way at a time. Ranks at which the next is due wait.
class SaveCoordinator {
public:
  /// The arguments must outlive it. `folder` is null if the job saves nothing.
  /// `startPath` is the checkpoint that the job starts from, or empty.
  SaveCoordinator(checkpoint::Folder *folder, const Assignment &assignment,
                  std::string startPath, Crew &crew, const EventLog &log,
                  TrainingObserver &observer)
      : folder(folder), keep(assignment.options.keep), crew(crew), log(log),
        observer(observer), newestStep(assignment.start.step),
        newestPath(std::move(startPath)) {}
  SaveCoordinator(SaveCoordinator &&) = delete;
  ~SaveCoordinator() { abandon(); }

  Status onSaveDue(int rank, const checkpoint::Progress &progress);
  /// Gives the save that this shard has completed, if it has. A shard that has
  /// failed counts only with the last, so that an audit can explain it first.
  Result<std::optional<SaveReport>> onShard(const Result<ShardReport> &report);
  /// Gives up the save that is under way, and the one that is due.
  void abandon();

  /// That of the newest checkpoint, or 0.
  int64_t savedStep() const { return newestStep; }
  /// Whether a save of `step` would make up for one that was abandoned.
  bool isOwedAt(int64_t step) const {
    return due.step > newestStep && due.step <= step;
  }
  /// That of the newest checkpoint, which is empty if there is none.
  const std::string &savedPath() const { return newestPath; }
  /// Verifies the newest checkpoint, or goes back to the newest good one.
  Status findNewest();

private:
  struct Save {
    checkpoint::Progress progress;
    std::string staging;
    std::chrono::steady_clock::time_point start;
    std::vector<checkpoint::Shard> shards;
    double stallSeconds = 0;
    int reportCount = 0;
    Status failure;
  };

  /// Lets the waiting ranks save, unless an earlier save is under way.
  Status admit();
  Result<SaveReport> commit(const Save &save);

  checkpoint::Folder *folder;
  int keep;
  Crew &crew;
  const EventLog &log;
  TrainingObserver &observer;

  int64_t newestStep;
  std::string newestPath;
  std::optional<Save> current;
  std::vector<int> waitingRanks;
  /// What they wait to save, or last waited to.
  checkpoint::Progress due;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SAVECOORDINATOR_H
