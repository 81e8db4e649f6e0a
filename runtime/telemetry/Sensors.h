// A device's energy counter, clock and temperature.

#ifndef RADDLE_RUNTIME_TELEMETRY_SENSORS_H
#define RADDLE_RUNTIME_TELEMETRY_SENSORS_H

#include "runtime/format/Status.h"

#include <memory>

namespace raddle::telemetry {

/// What there is no sensor for, or no permission, is left out.
struct Reading {
  /// Since the first reading.
  std::optional<double> joules;
  std::optional<double> megahertz, celsius;
};

/// Its destructor restores the clock.
class Sensors {
public:
  virtual ~Sensors() = default;

  /// Call it more often than a counter wraps, which takes minutes.
  virtual Reading read() = 0;
  /// `clock` is a share of the highest. From the first call, another process
  /// stands ready to restore the clock if this one dies. Fails with
  /// `Interrupted` if it may work later, and changes nothing if it fails.
  virtual Status limitClock(double clock) = 0;
  virtual void restoreClock() = 0;
};

/// The whole host's processors: RAPL, cpufreq and hwmon under RADDLE_SYSFS,
/// which is /sys by default.
std::unique_ptr<Sensors> openSysfsSensors();

/// CUDA's device `ordinal`, through NVML or the library that RADDLE_NVML names.
/// An emulated device has no NVML but that one.
std::unique_ptr<Sensors> openNvmlSensors(int ordinal, bool isEmulated);

} // namespace raddle::telemetry

#endif // RADDLE_RUNTIME_TELEMETRY_SENSORS_H
