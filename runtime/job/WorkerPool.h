// The processes of a training job on this machine: ranks and spares.

#ifndef RADDLE_RUNTIME_JOB_WORKERPOOL_H
#define RADDLE_RUNTIME_JOB_WORKERPOOL_H

#include "runtime/job/WorkerProcess.h"

namespace raddle::runtime {

/// Numbered places, each of which holds a worker or is empty. A worker starts
/// with no rank, so it can move from one place to another.
class WorkerPool {
public:
  /// `plan` and `snapshots` must outlive it. `options` are resolved.
  WorkerPool(const format::PlanFile &plan, SessionOptions options,
             const format::FileDescriptor &snapshots, int places)
      : plan(plan), options(std::move(options)), snapshots(snapshots),
        workers(places) {}
  ~WorkerPool();

  int size() const { return static_cast<int>(workers.size()); }
  bool has(int place) const { return workers[place] != nullptr; }
  pid_t processId(int place) const { return workers[place]->process.id(); }

  Status start(int place);
  void move(int from, int to) { workers[to] = std::move(workers[from]); }
  /// Kills the worker if it still runs, and says how it ended. Its last
  /// messages can be received until it is removed.
  std::string end(int place) { return workers[place]->process.end(); }
  void remove(int place) { workers[place].reset(); }

  const Channel &channel(int place) const { return workers[place]->channel; }
  /// The places at which `Channel::receive` need not block, after waiting at
  /// most `wait` for there to be one.
  Result<std::vector<int>> poll(std::chrono::milliseconds wait) const;

private:
  const format::PlanFile &plan;
  SessionOptions options;
  const format::FileDescriptor &snapshots;
  std::vector<std::unique_ptr<WorkerProcess>> workers;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_WORKERPOOL_H
