// A policy moves a notch at a time, and steps back from the first that does not
// pay. The cap lays a ceiling over it.

#include "runtime/telemetry/Governor.h"

#include "runtime/cluster/Power.h"

#include <algorithm>

namespace raddle::telemetry {
using cluster::kLowestClock;
using cluster::powerAt;

Governor::Governor(const Settings &settings) : settings(settings) {
  bool isPlanned =
      settings.policy == Policy::MinEnergy && settings.plannedClock;
  wanted = isPlanned                            ? *settings.plannedClock
           : settings.policy == Policy::MinTime ? kModestClock
                                                : 1;
  isSettled = isPlanned || settings.policy == Policy::Monitor;
}

double Governor::clock() const { return std::min(wanted, ceiling); }

void Governor::explore(const Trial &trial) {
  bool savesEnergy = settings.policy == Policy::MinEnergy;
  first = first.value_or(trial);
  bool pays =
      !best ||
      (savesEnergy ? trial.joules < best->joules &&
                         trial.stepSeconds <=
                             first->stepSeconds * (1 + settings.maxSlowdown)
                   : 1 - trial.stepSeconds / best->stepSeconds >=
                         kLeastGain * (trial.clock / best->clock - 1));
  if (pays)
    best = trial;
  double next = std::clamp(trial.clock + (savesEnergy ? -kNotch : kNotch),
                           kLowestClock, 1.0);
  isSettled = !pays || std::abs(next - trial.clock) < kNotch / 2;
  wanted = isSettled ? best->clock : next;
}

void Governor::observe(double stepSeconds, double watts) {
  double current = clock();
  isOverCap = watts > settings.capWatts && current <= kLowestClock;
  auto wattsAt = [&](double other) {
    return watts * powerAt(other) / powerAt(current);
  };
  if (watts > settings.capWatts) {
    ceiling = current;
    do
      ceiling = std::max(ceiling - kNotch / 5, kLowestClock);
    while (ceiling > kLowestClock && wattsAt(ceiling) > settings.capWatts);
  } else if (ceiling < wanted) {
    // With a margin, so that it does not swing about the cap.
    if (wattsAt(ceiling + kNotch) < settings.capWatts)
      ceiling += kNotch / 2;
  } else if (!isSettled) {
    explore({current, stepSeconds, watts * stepSeconds});
  }
}

} // namespace raddle::telemetry
