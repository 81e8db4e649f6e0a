// Plays one step out, pass by pass, with one rank standing for each stage.

#ifndef RADDLE_PASSES_SIMULATE_SIMULATOR_H
#define RADDLE_PASSES_SIMULATE_SIMULATOR_H

#include "passes/simulate/StepCosts.h"

namespace raddle::simulate {

/// `cuts` are as `cutStages` gives them. `clocks` has one for each stage, or
/// none for the highest.
Simulation simulateStep(const StepCosts &costs, std::vector<int> cuts,
                        bool recordsTimeline = false,
                        std::span<const double> clocks = {});

/// What a step would take if the model could be cut into perfectly even stages.
struct Estimate {
  double stepSeconds;
  /// The share of its memory that the fullest device needs, at least.
  double fill;
};
Estimate estimateStep(const StepCosts &costs, int64_t interleave);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_SIMULATOR_H
