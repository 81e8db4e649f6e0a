// Finds the ranks that keep the others waiting.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_STRAGGLERS_H
#define RADDLE_RUNTIME_JOB_RECOVERY_STRAGGLERS_H

#include "runtime/comm/FlightRecorder.h"

#include <vector>

namespace raddle::runtime {

/// A rank's score is the time that it works in a step, without its waits, over
/// the median of the other ranks of its stage. It reads no clock.
class Stragglers {
public:
  /// A straggler scores above this in `kWindows` windows in a row.
  static constexpr double kHighScore = 1.5;
  static constexpr int kWindows = 3;
  /// A window lasts at least this long, and this many steps.
  static constexpr double kWindowSeconds = 2;
  static constexpr int64_t kWindowSteps = 5;

  struct Finding {
    int slot = 0;
    double score = 0;
  };

  Stragglers(int slots, int ranksPerStage)
      : records(slots), ranksPerStage(ranksPerStage) {}

  /// Starts afresh, since a recovery is no part of any step.
  void beginEpoch();
  void hear(int slot, const Pulse &pulse);
  /// Gives those that have just become stragglers.
  std::vector<Finding> noteStep(double seconds);

private:
  struct Reading {
    int64_t step = 0;
    double busySeconds = 0;
  };
  struct Record {
    std::optional<Reading> first;
    Reading last;
    int highWindows = 0;
  };

  void scoreStage(int firstSlot, std::vector<Finding> &findings);

  std::vector<Record> records;
  int ranksPerStage;
  double windowSeconds = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_STRAGGLERS_H
