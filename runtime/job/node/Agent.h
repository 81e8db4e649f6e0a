// What runs on every host of a job, and outlasts its coordinators.

#ifndef RADDLE_RUNTIME_JOB_NODE_AGENT_H
#define RADDLE_RUNTIME_JOB_NODE_AGENT_H

#include "runtime/job/node/Membership.h"
#include "runtime/job/node/SnapshotVault.h"
#include "runtime/job/node/Switchboard.h"
#include "runtime/job/node/WorkerPool.h"

namespace raddle::runtime {

/// It owns this host's workers and snapshots, and does with them what the
/// coordinator of the current term orders. It decides nothing. Its methods are
/// safe on any thread, and no worker outlasts it.
class Agent {
public:
  struct State {
    /// Set if it cannot go on.
    Status failure;
    /// Set while it has no coordinator.
    std::optional<std::chrono::steady_clock::time_point> aloneSince;
    /// Why it last failed to reach one.
    std::string trouble;
  };

  /// The references must outlive it.
  Agent(const format::PlanFile &plan, const TrainOptions &options,
        const NodeSettings &settings)
      : plan(plan), options(options), settings(settings) {}
  ~Agent() { stop(); }

  /// These references must last until `stop`.
  Status start(Switchboard &switchboard, Membership &membership);
  void stop();

  State state() const;
  /// Asks the coordinator to save and end the job.
  void requestStop() { wantsStop = true; }
  Status serveFetch(const Socket &caller) const;

private:
  using Clock = std::chrono::steady_clock;

  Status work();
  Status follow();
  void greet();
  void tell(const Frame &frame);
  Status obey(const Frame &frame);
  Status reset(int layoutDevices);
  Status seat(int slot, const SeatOrder &order);
  void fetch(const Message &order);
  void wakeUp() const;

  const format::PlanFile &plan;
  const TrainOptions &options;
  const NodeSettings &settings;
  Switchboard *switchboard = nullptr;
  Membership *membership = nullptr;
  format::FileDescriptor alarm;
  std::atomic<bool> wantsStop = false;

  mutable std::mutex mutex;
  State shared = {.aloneSince = Clock::now()};
  /// Only its own thread changes the pointer.
  std::shared_ptr<const SnapshotVault> vault;
  std::vector<Message> fetchResults;

  // Only its own thread uses these.
  std::optional<Wire> wire;
  int64_t term = 0;
  Store::Lease lease = 0;
  uint32_t epoch = 0;
  Clock::time_point nextBeat;
  std::optional<WorkerPool> workers;
  Tasks fetches;

  std::jthread thread;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_AGENT_H
