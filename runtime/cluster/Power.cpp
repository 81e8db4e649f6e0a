// Dynamic power goes with the clock and the square of the voltage.

#include "runtime/cluster/Power.h"

#include <algorithm>
#include <cmath>

namespace raddle::cluster {

/// Above this, a busy device is held back by its power limit.
constexpr double kSustainedClock = 0.975;
/// The rest of the time goes to memory, which has a clock of its own.
constexpr double kShareOnClock = 0.84;
constexpr double kStaticPower = 0.12;
/// The voltage falls no further below this share of the sustained clock.
constexpr double kFloorClock = 0.786, kFloorVoltage = 0.83;
constexpr double kVoltageCurve = 1.3;

static double effective(double clock) {
  return std::min(clock / kSustainedClock, 1.0);
}

double slowdownAt(double clock) {
  return 1 + kShareOnClock * (1 / effective(clock) - 1);
}

double powerAt(double clock) {
  double rise =
      std::max(effective(clock) - kFloorClock, 0.0) / (1 - kFloorClock);
  double voltage =
      kFloorVoltage + (1 - kFloorVoltage) * std::pow(rise, kVoltageCurve);
  return kStaticPower +
         (1 - kStaticPower) * effective(clock) * voltage * voltage;
}

} // namespace raddle::cluster
