// The processes of a training job on this host: ranks and spares.

#ifndef RADDLE_RUNTIME_JOB_NODE_WORKERPOOL_H
#define RADDLE_RUNTIME_JOB_NODE_WORKERPOOL_H

#include "runtime/job/WorkerProcess.h"
#include "runtime/job/node/NodeProtocol.h"
#include "runtime/job/node/NodeSettings.h"
#include "runtime/job/node/Wire.h"

#include <deque>
#include <list>

namespace raddle::runtime {

/// What it has to say, it says in the frames of NodeProtocol.h.
class WorkerPool {
public:
  using Tell = std::function<void(const Frame &)>;

  /// The references must outlive it.
  WorkerPool(const format::PlanFile &plan, const NodeSettings &settings,
             const format::FileDescriptor &snapshots, Tell tell)
      : plan(plan), settings(settings), snapshots(snapshots),
        tell(std::move(tell)) {}
  ~WorkerPool();

  /// Gives `slot` to a spare or a new process, whose first message is `train`.
  Status seat(int slot, int device, const Message &train);
  void dismiss(int slot);
  /// Keeps that many spares from now on, unless they keep failing.
  Status stock(int count);
  /// Never blocks.
  void send(int slot, const Message &message);

  std::vector<TakenSeat> listSeats() const;
  /// Adds one for each worker.
  void addPollEntries(std::vector<pollfd> &entries) const;
  /// Passes on what the workers have said, and reports those that have ended.
  Status relay();
  /// Reports the ranks that want a processor, and replaces spares that have
  /// hung. Call it once a beat.
  Status beat();

private:
  struct Worker {
    WorkerProcess child;
    /// `Frame::kAgent` for a spare.
    int slot = Frame::kAgent;
    int device = 0;
    int silentBeats = 0;
    /// What it has had no room for.
    std::deque<Message> backlog;

    bool isSpare() const { return slot == Frame::kAgent; }
    void flush();
  };
  using Workers = std::list<Worker>;

  Result<Workers::iterator> start();
  /// Says whether the worker lives on.
  bool relayFrom(Worker &worker);
  void reportEnd(Worker &worker, const std::string &finding);
  Status replaceSpares();

  const format::PlanFile &plan;
  const NodeSettings &settings;
  const format::FileDescriptor &snapshots;
  Tell tell;
  Workers workers;
  int wantedSpares = 0;
  /// Since one was last of use.
  int lostSpares = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_WORKERPOOL_H
