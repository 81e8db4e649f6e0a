// Puts a simulation's numbers into words.

#ifndef RADDLE_PASSES_SIMULATE_EXPLANATIONS_H
#define RADDLE_PASSES_SIMULATE_EXPLANATIONS_H

#include "passes/simulate/Simulation.h"

namespace raddle::simulate {

/// Three digits and a unit: "6.72 s", "85.1 ms", "79.6 GiB".
std::string formatSeconds(double seconds);
std::string formatBytes(double bytes);

/// "91.2 GiB of memory on one h100, 11.6 GiB more than its 79.6 GiB"
std::string describeNeed(const Simulation &miss);

/// The chief reason why `loser` was not chosen.
std::string explainLoss(const Simulation &loser, const Simulation &winner);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_EXPLANATIONS_H
