// The supervisor's part in the saves of one group of workers.

#ifndef RADDLE_RUNTIME_JOB_SAVECOORDINATOR_H
#define RADDLE_RUNTIME_JOB_SAVECOORDINATOR_H

#include "runtime/checkpoint/Folder.h"
#include "runtime/job/EventLog.h"
#include "runtime/job/WorkerGroup.h"

namespace raddle::runtime {

/// One save is under way at a time. Ranks at which the next is due wait.
class SaveCoordinator {
public:
  /// The references must outlive it.
  SaveCoordinator(checkpoint::Folder &folder, int keep, const EventLog &log,
                  TrainingObserver &observer)
      : folder(folder), keep(keep), log(log), observer(observer) {}
  SaveCoordinator(SaveCoordinator &&) = delete;
  /// Abandons an unfinished save, whose workers must have ended.
  ~SaveCoordinator();

  Status onSaveDue(const WorkerGroup &workers, int rank,
                   const checkpoint::Progress &progress);
  Status onShardWritten(const WorkerGroup &workers, const ShardReport &report);

private:
  struct Save {
    checkpoint::Progress progress;
    std::string staging;
    std::chrono::steady_clock::time_point start;
    std::vector<checkpoint::Shard> shards;
    double stallSeconds = 0;
  };

  /// Lets the waiting ranks save, unless an earlier save is under way.
  Status admit(const WorkerGroup &workers);
  Status commit(const Save &save);

  checkpoint::Folder &folder;
  int keep;
  const EventLog &log;
  TrainingObserver &observer;

  std::optional<Save> current;
  std::vector<int> waitingRanks;
  /// What they wait to save.
  checkpoint::Progress due;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SAVECOORDINATOR_H
