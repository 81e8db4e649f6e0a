// A rank's side of monitoring: it signs each step, and governs its clock.

#ifndef RADDLE_RUNTIME_TELEMETRY_RANKMETER_H
#define RADDLE_RUNTIME_TELEMETRY_RANKMETER_H

#include "runtime/telemetry/Governor.h"
#include "runtime/telemetry/Sensors.h"
#include "runtime/telemetry/Signature.h"

#include <functional>

namespace raddle::telemetry {

/// It reads no clock: time passes as the steps say.
class RankMeter {
public:
  struct Settings {
    Governor::Settings governor;
    /// For the estimate; 0 if it is not known.
    double ratedWatts = 0;
    /// The ranks that share the sensors and the clock, and whether this one
    /// sets it.
    int sharers = 1;
    bool governs = true;
  };
  using Warn = std::function<void(const std::string &)>;

  /// A sensor is read, and a clock chosen, no more often than this.
  static constexpr double kSampleSeconds = 0.1, kWindowSeconds = 1;

  RankMeter(std::unique_ptr<Sensors> sensors, const Settings &settings,
            Warn warn);

  /// After a pause, which is no part of any step.
  void resume();
  /// Fills in what the sensors say. Fails if a power cap cannot be kept.
  Status sign(Signature &step);
  void restoreClock();

private:
  Status govern(const Signature &step);
  Status giveUp(const Error &cause);

  std::unique_ptr<Sensors> sensors;
  Settings settings;
  Warn warn;
  Governor governor;

  Reading sampled;
  double unsampledSeconds = 0;
  std::optional<double> watts;

  struct Window {
    int steps = 0;
    double seconds = 0, joules = 0;
  } window;
  double appliedClock = 1;
  bool isWarm = false, hasWarned = false;
};

} // namespace raddle::telemetry

#endif // RADDLE_RUNTIME_TELEMETRY_RANKMETER_H
