// What faults and saves cost a training job of one layout.

#ifndef RADDLE_PASSES_SIMULATE_FAULTCOSTS_H
#define RADDLE_PASSES_SIMULATE_FAULTCOSTS_H

#include "passes/simulate/Simulation.h"
#include "runtime/cluster/Availability.h"

namespace raddle::simulate {

/// The mean over the devices, or 0 unless the rate of every one is known.
double meanFailuresPerHour(const cluster::Cluster &cluster);

/// Nothing unless the failure rate of every device is known.
std::optional<cluster::FaultModel> priceFaults(const Simulation &step,
                                               const cluster::Cluster &cluster);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_FAULTCOSTS_H
