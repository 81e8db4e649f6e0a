// One worker process for each device of a plan, and their supervision.

#ifndef RADDLE_RUNTIME_JOB_WORKERGROUP_H
#define RADDLE_RUNTIME_JOB_WORKERGROUP_H

#include "runtime/device/Device.h"
#include "runtime/format/PlanFile.h"
#include "runtime/job/Channel.h"
#include "runtime/job/Mailbox.h"
#include "runtime/job/Process.h"

#include <chrono>
#include <poll.h>

namespace raddle::runtime {

/// The group is disposable: after any error, destroy it, which ends its
/// workers.
class WorkerGroup {
public:
  /// Returns when every worker has loaded the plan. `hangTimeout` bounds how
  /// long one worker may keep the others waiting.
  static Result<std::unique_ptr<WorkerGroup>>
  start(const format::PlanFile &plan, const std::string &weightsPath,
        const Mailbox &mailbox, int threads,
        std::chrono::milliseconds hangTimeout);
  ~WorkerGroup();

  /// Runs what has been posted to the mailbox. An error gives the first cause,
  /// not what it did to the other workers.
  Status run();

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
  };

  explicit WorkerGroup(std::chrono::milliseconds hangTimeout)
      : hangTimeout(hangTimeout) {}

  /// Takes one message from each worker, by `deadline` and within `patience` of
  /// the first.
  Status awaitReplies(Clock::time_point deadline,
                      std::chrono::milliseconds patience);
  Status takeReply(int rank);
  std::string describe(int rank) const;

  std::chrono::milliseconds hangTimeout;
  std::vector<Worker> workers;
  std::vector<pollfd> awaited;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_WORKERGROUP_H
