// One worker process for each device of an inference plan that has several.

#ifndef RADDLE_RUNTIME_JOB_WORKERGROUP_H
#define RADDLE_RUNTIME_JOB_WORKERGROUP_H

#include "runtime/job/Mailbox.h"
#include "runtime/job/WorkerProcess.h"

#include <chrono>
#include <poll.h>

namespace raddle::runtime {

/// The group is disposable: after any error, destroy it, which ends its
/// workers.
class WorkerGroup {
public:
  /// Returns when every worker has loaded the plan. `options` are resolved.
  static Result<std::unique_ptr<WorkerGroup>>
  start(const format::PlanFile &plan, const SessionOptions &options,
        const Mailbox &mailbox);
  ~WorkerGroup();

  /// Runs what has been posted to the mailbox. An error gives the first cause,
  /// not what it did to the other workers.
  Status run(cluster::Trace *trace);

  std::vector<pid_t> processIds() const;
  /// The longest time of any worker, and the fallbacks of all.
  DeviceReport report() const;

private:
  using Clock = std::chrono::steady_clock;

  struct Worker : WorkerProcess {
    /// The text of its last message.
    std::string reply;
  };

  explicit WorkerGroup(std::chrono::milliseconds hangTimeout)
      : hangTimeout(hangTimeout) {}

  /// Takes one reply from each worker, by `deadline` and within `patience` of
  /// the first.
  Status awaitReplies(Clock::time_point deadline,
                      std::chrono::milliseconds patience);
  /// Returns when a worker has something to say. The workers time each other,
  /// so this fails only if none of them runs for the hang timeout.
  Status awaitFirstWord();
  void expectAll();
  void broadcast(const Message &message) const;
  /// A worker's failure or death is an error.
  Result<Message> receive(int rank);
  Error blameSilence(int rank, const Status &symptom) const;
  std::string describe(int rank) const;

  std::chrono::milliseconds hangTimeout;
  std::vector<Worker> workers;
  std::vector<pollfd> awaited;
  /// Set during a traced run.
  cluster::Trace *runTrace = nullptr;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_WORKERGROUP_H
