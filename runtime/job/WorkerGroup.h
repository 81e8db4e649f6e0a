// One worker process for each device of a plan, and their supervision.

#ifndef RADDLE_RUNTIME_JOB_WORKERGROUP_H
#define RADDLE_RUNTIME_JOB_WORKERGROUP_H

#include "runtime/device/Device.h"
#include "runtime/format/PlanFile.h"
#include "runtime/job/Channel.h"
#include "runtime/job/Mailbox.h"
#include "runtime/job/Process.h"
#include "runtime/job/Session.h"

#include <chrono>
#include <poll.h>

namespace raddle::runtime {

/// The group is disposable: after any error, destroy it, which ends its
/// workers.
class WorkerGroup {
public:
  /// Returns when every worker has loaded the plan. `options` are resolved.
  /// Only `run` needs a mailbox.
  static Result<std::unique_ptr<WorkerGroup>>
  start(const format::PlanFile &plan, const SessionOptions &options,
        const Mailbox *mailbox = nullptr);
  ~WorkerGroup();

  /// Runs what has been posted to the mailbox. An error gives the first cause,
  /// not what it did to the other workers.
  Status run(cluster::Trace *trace = nullptr);

  void send(int rank, const Message &message) const {
    workers[rank].channel.send(message);
  }
  void broadcast(const Message &message) const;

  /// For workers that run by themselves, and send heartbeats. Hands over the
  /// messages that have come, after waiting at most `wait` for one. Fails as
  /// `run` does, and also if a worker has been silent for the hang timeout.
  using Listener = std::function<Status(int rank, const Message &)>;
  Status listen(std::chrono::milliseconds wait, const Listener &listener);

  int size() const { return static_cast<int>(workers.size()); }
  std::vector<pid_t> processIds() const;
  /// The longest time of any worker, and the fallbacks of all.
  DeviceReport report() const;

private:
  using Clock = std::chrono::steady_clock;

  struct Worker {
    Channel channel;
    Process process;
    /// The text of its last message.
    std::string reply;
    Clock::time_point lastHeard;
  };

  explicit WorkerGroup(std::chrono::milliseconds hangTimeout)
      : hangTimeout(hangTimeout) {}

  /// Takes one reply from each worker, by `deadline` and within `patience` of
  /// the first.
  Status awaitReplies(Clock::time_point deadline,
                      std::chrono::milliseconds patience);
  /// The same for the workers in `awaited`, given what else has gone wrong.
  Status collectReplies(Clock::time_point deadline,
                        std::chrono::milliseconds patience, Status symptom);
  void awaitAll();
  /// A worker's failure or death is an error.
  Result<Message> receive(int rank);
  /// Looks for what lies behind the error of `rank`.
  Status findCause(const Error &error, int rank);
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
