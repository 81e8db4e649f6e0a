// How a device's speed and power follow its clock. A clock is a share of the
// highest. The constants fit an A100; docs/energy.md has the source.

#ifndef RADDLE_RUNTIME_CLUSTER_POWER_H
#define RADDLE_RUNTIME_CLUSTER_POWER_H

namespace raddle::cluster {

constexpr double kLowestClock = 0.6;
/// Of its rated power, what a device draws while it waits.
constexpr double kWaitingPower = 0.21;

/// The time of a piece of work, against that at the highest clock.
double slowdownAt(double clock);
/// The power while it works, as a share of its rated power.
double powerAt(double clock);

} // namespace raddle::cluster

#endif // RADDLE_RUNTIME_CLUSTER_POWER_H
