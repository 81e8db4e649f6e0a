// The supervisor's side of monitoring: signatures, metrics and the account.

#ifndef RADDLE_RUNTIME_TELEMETRY_MONITOR_H
#define RADDLE_RUNTIME_TELEMETRY_MONITOR_H

#include "runtime/format/FileDescriptor.h"
#include "runtime/telemetry/Metrics.h"

#include <chrono>
#include <deque>
#include <functional>

namespace raddle::telemetry {

/// A file that cannot be written is refused at the start. Later it is only
/// warned of, since a job does not stop for want of its figures.
class Monitor {
public:
  struct Settings {
    /// Any may be empty.
    std::string signaturesPath, metricsPath, ledgerPath;
    double capWatts = 0, ratedWatts = 0;
    double pricePerDeviceHour = 0, pricePerKilowattHour = 0;
  };
  using Warn = std::function<void(const std::string &)>;

  Monitor(Settings settings, JobRecord job, Warn warn)
      : settings(std::move(settings)), job(std::move(job)),
        warn(std::move(warn)) {}

  Status begin();
  void noteSignatures(int rank, const RankMetrics &place,
                      std::span<const Signature> steps);
  void noteStep(int64_t step, double seconds);
  /// The job goes on after `step`, on so many devices.
  void noteRecovery(int64_t step, int devices);
  /// Writes what is due.
  void tick();
  void end(const char *state);

private:
  using Clock = std::chrono::steady_clock;

  void settleTime();
  Status writeMetrics() const;
  Status writeLedger();
  void tolerate(const Status &status);

  Settings settings;
  JobRecord job;
  Warn warn;
  format::FileDescriptor signatures;
  std::map<int, RankMetrics> ranks;
  double deviceSeconds = 0;
  /// The time of the last steps, which a recovery may take back.
  std::deque<float> recentSeconds;
  Clock::time_point countedAt = Clock::now(), metricsAt = countedAt,
                    ledgerAt = countedAt;
  bool hasWarned = false;
};

} // namespace raddle::telemetry

#endif // RADDLE_RUNTIME_TELEMETRY_MONITOR_H
