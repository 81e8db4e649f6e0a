// A process that undoes changes of clocks when its owner ends, however it ends.

#ifndef RADDLE_RUNTIME_TELEMETRY_CLOCKGUARD_H
#define RADDLE_RUNTIME_TELEMETRY_CLOCKGUARD_H

#include "runtime/format/FileDescriptor.h"

#include <vector>

namespace raddle::telemetry {

/// Its destructor has the guard restore the clocks, and waits for that.
class ClockGuard {
public:
  /// `orders` are the arguments of raddle-clock-guard. The guard keeps `lock`
  /// open, if there is one, until it is done.
  static Result<ClockGuard> start(std::vector<std::string> orders,
                                  const format::FileDescriptor &lock = {});
  ClockGuard(ClockGuard &&other) noexcept
      : pid(std::exchange(other.pid, 0)), lifeline(std::move(other.lifeline)) {}
  ~ClockGuard();

private:
  ClockGuard() = default;

  pid_t pid = 0;
  format::FileDescriptor lifeline;
};

} // namespace raddle::telemetry

#endif // RADDLE_RUNTIME_TELEMETRY_CLOCKGUARD_H
