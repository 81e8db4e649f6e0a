// Chooses a device's clock from what its steps cost.

#ifndef RADDLE_RUNTIME_TELEMETRY_GOVERNOR_H
#define RADDLE_RUNTIME_TELEMETRY_GOVERNOR_H

#include <cmath>
#include <cstdint>
#include <optional>

namespace raddle::telemetry {

enum class Policy : uint8_t { Monitor, MinEnergy, MinTime };

/// It reads no clock and no sensor. A clock is a share of the highest.
class Governor {
public:
  struct Settings {
    Policy policy = Policy::Monitor;
    double maxSlowdown = 0.05;
    /// This device's part of the job's cap.
    double capWatts = INFINITY;
    /// What the plan chose for `MinEnergy`, which then tries no other.
    std::optional<double> plannedClock;
  };

  static constexpr double kNotch = 0.05;
  /// `MinTime` starts here, and goes up for as long as the relative gain in
  /// time is this share of the relative rise.
  static constexpr double kModestClock = 0.8, kLeastGain = 0.7;

  explicit Governor(const Settings &settings);

  double clock() const;
  /// The means over some steps that all ran at `clock()`.
  void observe(double stepSeconds, double watts);
  /// Even the lowest clock draws too much.
  bool missesCap() const { return isOverCap; }

private:
  struct Trial {
    double clock, stepSeconds, joules;
  };

  void explore(const Trial &trial);

  Settings settings;
  double wanted = 1, ceiling = 1;
  std::optional<Trial> first, best;
  bool isSettled = false, isOverCap = false;
};

} // namespace raddle::telemetry

#endif // RADDLE_RUNTIME_TELEMETRY_GOVERNOR_H
