// Tells from the heartbeats which worker, if any, has hung.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_WATCHDOG_H
#define RADDLE_RUNTIME_JOB_RECOVERY_WATCHDOG_H

#include "runtime/comm/FlightRecorder.h"

#include <functional>
#include <map>

namespace raddle::runtime {

/// It alone keeps the deadlines of a training job: a rank cannot tell a peer
/// that is slow from one that is lost. It reads no clock.
class Watchdog {
public:
  /// How long a worker may be excused, and how long a part of a recovery may
  /// take, if the hang timeout is shorter.
  static constexpr double kPatientSeconds = 60;
  /// One kernel may take this many times as long as the longest step.
  static constexpr double kLongestKernelSteps = 20;

  struct Verdict {
    /// None if the ranks wait only for each other.
    std::optional<int> worker;
    /// Follows the worker's name, if there is one.
    std::string finding;
  };

  /// `isExcused` says whether a worker's silence may not be its own fault, as
  /// when it wants a processor.
  Watchdog(double timeoutSeconds, std::function<bool(int worker)> isExcused)
      : timeoutSeconds(timeoutSeconds), isExcused(std::move(isExcused)) {}

  /// Call it many times a second. Of a long gap, during which the heartbeats
  /// could not be heard, only a little counts.
  void pass(double seconds);

  /// Starts afresh for a new process.
  void watch(int worker);
  bool watches(int worker) const { return records.contains(worker); }
  void forget(int worker) { records.erase(worker); }
  void hear(int worker, const Pulse &pulse);
  void noteStep(double seconds);

  std::optional<Verdict> examine(bool isTraining) const;

private:
  /// Times are readings of `now`.
  struct Record {
    Pulse pulse;
    double heardAt = 0;
    double workedAt = 0;
    double progressedAt = 0;
    /// `Pulse::workSeconds` when it last progressed, or was waiting.
    double workSecondsThen = 0;
  };

  /// What is wrong with the worker, or nothing.
  std::string findHang(int worker, const Record &record, bool isTraining) const;
  bool isDeadlocked(double limitSeconds) const;
  /// The flight recorders of the ranks, that of `suspect` first.
  std::string describeRanks(std::optional<int> suspect) const;

  double timeoutSeconds;
  std::function<bool(int)> isExcused;
  double now = 0;
  std::optional<double> longestStepSeconds;
  std::map<int, Record> records;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_WATCHDOG_H
