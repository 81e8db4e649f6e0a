// Searches again on other numbers of devices.

#ifndef RADDLE_PASSES_SIMULATE_WHATIF_H
#define RADDLE_PASSES_SIMULATE_WHATIF_H

#include "passes/simulate/Search.h"

namespace raddle::simulate {

/// The least doubling of the job's cluster that holds it, if any does. The pins
/// of the mesh's axes are let go.
std::optional<cluster::Cluster>
findClusterThatFits(Job job, const ProfileSource &profiles, const Pins &pins);

/// The best layouts on from a sixteenth of the job's cluster to four times it,
/// where they fit. The pins of the mesh's axes are let go.
std::vector<ScalingPoint> traceScaling(Job job, const ProfileSource &profiles,
                                       const Pins &pins);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_WHATIF_H
