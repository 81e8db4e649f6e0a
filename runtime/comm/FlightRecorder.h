// What a rank has been doing, and whether it should go on waiting.

#ifndef RADDLE_RUNTIME_COMM_FLIGHTRECORDER_H
#define RADDLE_RUNTIME_COMM_FLIGHTRECORDER_H

#include "runtime/format/Status.h"

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>

namespace raddle::runtime {

/// A collective or a transfer that a rank has begun.
struct Operation {
  /// The first four are those of `format::Collective::Kind`.
  enum class Kind : uint8_t {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Send,
    Receive,
  };

  Kind kind = Kind::AllReduce;
  /// The size of a collective's group, or the peer of a transfer.
  int party = 0;
  uint64_t sizeBytes = 0;

  /// Such as "all-reduce of 1.0 MiB among 4".
  std::string describe() const;
};

/// A reading of the recorder, which travels in a heartbeat.
struct Pulse {
  enum class Activity : uint8_t { Working, AwaitingPeer, Idle };

  /// The step that the rank last began.
  int64_t step = 0;
  /// Grows with each kernel, and whenever a message moves.
  uint64_t progress = 0;
  /// The processor time of the rank's loop.
  double workSeconds = 0;
  /// The time on the wall that it had spent at work when it began `step`.
  double busySeconds = 0;
  Activity activity = Activity::Working;
  /// Negative if it is not known.
  int awaitedPeer = -1;
  /// In this step. Operation `n`, from 0, is at `n % recent.size()`.
  uint64_t operationCount = 0;
  std::array<Operation, 3> recent;

  /// Such as "was waiting for rank 1 in step 7, having begun #3 send of ...".
  std::string describe() const;
};

/// The rank's loop writes it; any thread may read it, or interrupt.
class FlightRecorder {
public:
  void beginStep(int64_t step);
  void begin(const Operation &operation);
  void noteProgress() {
    progress.store(progress.load(std::memory_order_relaxed) + 1,
                   std::memory_order_relaxed);
    turnTo(Pulse::Activity::Working);
  }
  /// The rank waits for its supervisor or its disk.
  void noteIdle() { turnTo(Pulse::Activity::Idle); }
  /// Every wait for a peer calls this as it polls, and ends if it fails.
  Status keepWaiting(int peer);
  Status checkInterrupted() const {
    return isInterrupted && !hasShield ? interruption() : Status();
  }

  void setInterrupted(bool value) { isInterrupted = value; }
  /// While shielded, the rank does only what needs no peer. Its waits for its
  /// own device then outlast an interruption, and the loss of a peer.
  void setShielded(bool value) { hasShield = value; }
  bool isShielded() const { return hasShield; }
  static Error interruption() {
    return Error(Code::Interrupted, "a new epoch has begun");
  }

  /// The time in which the rank has waited for peers. For its own loop.
  double awaitedSeconds() const { return awaitedTime.count(); }
  /// Leaves out `workSeconds`.
  Pulse read() const;

private:
  using Clock = std::chrono::steady_clock;

  void turnTo(Pulse::Activity next) {
    if (activity.load(std::memory_order_relaxed) != next) {
      countTime();
      activity.store(next, std::memory_order_relaxed);
    }
  }
  void countTime();

  Clock::time_point countedUntil = Clock::now();
  std::chrono::duration<double> busyTime = {}, awaitedTime = {};
  std::atomic<uint64_t> progress = 0;
  std::atomic<Pulse::Activity> activity = Pulse::Activity::Working;
  std::atomic<int> awaitedPeer = -1;
  std::atomic<bool> isInterrupted = false;
  bool hasShield = false;

  mutable std::mutex mutex;
  /// The step and its operations.
  Pulse history;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_FLIGHTRECORDER_H
