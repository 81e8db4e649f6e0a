// The workers of a job, by slot, on whatever hosts they are.

#ifndef RADDLE_RUNTIME_JOB_NODE_CREW_H
#define RADDLE_RUNTIME_JOB_NODE_CREW_H

#include "runtime/job/EventLog.h"
#include "runtime/job/node/Fleet.h"
#include "runtime/job/node/Roster.h"

namespace raddle::runtime {

/// It places workers, logs their coming and going, and keeps the store's roster
/// for the next coordinator.
class Crew {
public:
  class Listener {
  public:
    virtual ~Listener() = default;
    virtual Status hearWorker(int slot, const Message &message) = 0;
    /// `Holdings`, `Fetched` or `Stop`.
    virtual Status hearAgent(const std::string &node,
                             const Message &message) = 0;
    /// The slot, and maybe others of its host, are empty.
    virtual Status onWorkerLost(int slot, const std::string &cause) = 0;
    /// The host had no slots, but may have had snapshots.
    virtual Status onIdleNodeLost(const std::string &node) = 0;
  };

  /// The references must outlive it.
  Crew(Term &term, const Assignment &assignment, const EventLog &log,
       TrainingObserver &observer)
      : term(term), assignment(assignment), log(log), observer(observer) {}

  /// Takes over the workers of the last coordinator, if the job was under way,
  /// and says whether it was. Without them, the layout has `devices`.
  Result<bool> gather(int devices);
  /// Ends every worker, to start a layout of `devices`.
  void reset(int devices);
  /// Tells `listener` what happens next, or nothing after `wait`.
  Status listen(std::chrono::milliseconds wait, Listener &listener);

  /// Gives each empty slot a worker, as far as there are devices. Lists those.
  Result<std::vector<int>> fill();
  /// Has the hosts replace the spares that have been used.
  void stock();
  /// Ends the worker, and logs its fault. Gives the cause in full.
  Result<std::string> blame(int slot, const std::string &finding);
  /// Ends a worker that has not failed.
  void dismiss(int slot);
  /// Stops using the slot's device, unless that leaves under `neededDevices`.
  void retire(int slot, int neededDevices);

  void send(int slot, const Message &message);
  void broadcast(const Message &message);
  void sendToNode(const std::string &node, const Message &message) {
    post(node, {.message = message});
  }

  const Roster &roster() const { return seats; }
  const std::map<std::string, Fleet::Member> &nodes() const {
    return fleet.members();
  }
  /// Such as " on b", or nothing in a job on one machine.
  std::string whereIs(const std::string &node) const;
  /// No agent has seen a later one from an earlier coordinator.
  uint32_t newestEpoch() const;
  /// Whether the worker's silence may be its host's, or for want of a core.
  bool isExcused(int slot) const;

  /// Every message bears it.
  uint32_t epoch = 0;
  /// Workers that are to move once their state is safe.
  std::set<int> leavers;
  /// Faults with no step between them count as one against a host.
  int64_t committedStep = 0;

private:
  struct Worker {
    pid_t pid = 0;
    /// Until this is 0, what comes from the slot is an earlier worker's.
    int unansweredSeats = 0;
    bool isRunnable = true;
  };

  Status awaitMembers(std::set<std::string> awaited);
  void post(const std::string &node, Frame frame);
  void admit(const std::string &node);
  Status hearFromSlot(const Fleet::Event &event, Listener &listener);
  Status hearFromAgent(const std::string &node, const Message &message,
                       Listener &listener);
  Status loseNode(const std::string &node, const std::string &how,
                  Listener &listener);
  Status chargeFault(const std::string &node);
  Status writeRoster();

  Term &term;
  const Assignment &assignment;
  const EventLog &log;
  TrainingObserver &observer;

  Fleet fleet{term};
  Roster seats;
  std::vector<Worker> workers;
  std::string writtenRoster;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_CREW_H
