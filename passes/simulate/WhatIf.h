// Compares a choice with others: other layouts, and other numbers of devices.

#ifndef RADDLE_PASSES_SIMULATE_WHATIF_H
#define RADDLE_PASSES_SIMULATE_WHATIF_H

#include "passes/simulate/Search.h"

namespace raddle::simulate {

/// Three digits and a unit: "6.72 s", "85.1 ms", "79.6 GiB".
std::string formatSeconds(double seconds);
std::string formatBytes(double bytes);

/// "91.2 GiB of memory on one h100, 11.6 GiB more than its 79.6 GiB"
std::string describeNeed(const Simulation &miss);

/// The chief reason why `loser` was not chosen.
std::string explainLoss(const Simulation &loser, const Simulation &winner);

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
