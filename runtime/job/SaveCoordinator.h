// The supervisor's part in the saves of a job.

#ifndef RADDLE_RUNTIME_JOB_SAVECOORDINATOR_H
#define RADDLE_RUNTIME_JOB_SAVECOORDINATOR_H

#include "runtime/checkpoint/Folder.h"
#include "runtime/job/EventLog.h"
#include "runtime/job/WorkerPool.h"

namespace raddle::runtime {

/// One save is under way at a time. Ranks at which the next is due wait.
class SaveCoordinator {
public:
  /// The arguments must outlive it. `folder` is null if the job saves nothing.
  SaveCoordinator(checkpoint::Folder *folder, const Assignment &assignment,
                  const WorkerPool &workers, int slots, const EventLog &log,
                  TrainingObserver &observer)
      : folder(folder), keep(assignment.options.keep), workers(workers),
        slots(slots), log(log), observer(observer),
        newestStep(assignment.start.step) {}
  SaveCoordinator(SaveCoordinator &&) = delete;
  ~SaveCoordinator() { abandon(); }

  Status onSaveDue(int rank, const checkpoint::Progress &progress);
  Status onShardWritten(const ShardReport &report);
  /// Gives up the save that is under way, and the one that is due.
  void abandon();

  /// That of the newest checkpoint, or 0.
  int64_t savedStep() const { return newestStep; }
  /// Whether a save of `step` would make up for one that was abandoned.
  bool isOwedAt(int64_t step) const {
    return due.step > newestStep && due.step <= step;
  }
  /// Verifies the newest checkpoint, or goes back to the newest good one.
  /// Returns its path, which is empty if there is none.
  Result<std::string> findNewest();

private:
  struct Save {
    checkpoint::Progress progress;
    std::string staging;
    std::chrono::steady_clock::time_point start;
    std::vector<checkpoint::Shard> shards;
    double stallSeconds = 0;
  };

  /// Lets the waiting ranks save, unless an earlier save is under way.
  Status admit();
  Status commit(const Save &save);

  checkpoint::Folder *folder;
  int keep;
  const WorkerPool &workers;
  int slots;
  const EventLog &log;
  TrainingObserver &observer;

  int64_t newestStep;
  std::optional<Save> current;
  std::vector<int> waitingRanks;
  /// What they wait to save, or last waited to.
  checkpoint::Progress due;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SAVECOORDINATOR_H
