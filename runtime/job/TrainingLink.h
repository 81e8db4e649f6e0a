// A training worker's end of its connection to the supervisor.

#ifndef RADDLE_RUNTIME_JOB_TRAININGLINK_H
#define RADDLE_RUNTIME_JOB_TRAININGLINK_H

#include "runtime/comm/FlightRecorder.h"
#include "runtime/comm/Transport.h"
#include "runtime/job/Channel.h"
#include "runtime/job/TrainingReports.h"

#include <condition_variable>
#include <deque>
#include <thread>

namespace raddle::runtime {

/// Its thread sends the heartbeats of the thread that created it, and listens
/// meanwhile, so that a new epoch interrupts whatever the rank waits for.
class TrainingLink {
public:
  /// `channel` must outlive it.
  TrainingLink(const Channel &channel, std::chrono::milliseconds hangTimeout);

  /// The epoch that the rank's loop is in.
  uint32_t epoch() const { return currentEpoch; }
  void send(Message message) const { send(std::move(message), currentEpoch); }
  /// Safe on any thread.
  void send(Message message, uint32_t epoch) const;

  /// Blocks, but keeps the transport moving: a peer may be waiting for it.
  /// Fails when the epoch has no more messages.
  Result<Message> receive();
  /// Waits likewise until `isDone`, or fails if the epoch ends first.
  Status await(const std::function<bool()> &isDone);
  /// Whether the supervisor has ended this epoch.
  bool isHalted() const { return haltCount != 0; }
  /// Waits for that, drops the epoch's other messages, and enters the next.
  /// Gives the `Halt`.
  Message enterNextEpoch();

  /// That of the last snapshot that is safe, in this epoch; or -1.
  int64_t keptStep() const { return lastKept; }
  Intervals intervals() const;

  /// Has the effect of the supervisor's `Stop`. Safe in a signal handler.
  static void requestStop();
  static bool isStopRequested();

  FlightRecorder flight;
  /// Set while the worker has one.
  Transport *transport = nullptr;

private:
  void listen(const std::stop_token &stop, clockid_t workClock);
  /// Returns with the lock held, and a message in the queue.
  std::unique_lock<std::mutex> awaitMessage();
  void take(Message message);
  void idle();

  const Channel &channel;
  std::chrono::milliseconds beatInterval;
  uint32_t currentEpoch = 0;

  std::atomic<int64_t> lastKept = -1;
  mutable std::mutex mutex;
  Intervals pace;
  std::condition_variable arrival;
  std::deque<Message> queue;
  /// Of those in the queue.
  std::atomic<int> haltCount = 0;
  std::jthread listener;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGLINK_H
