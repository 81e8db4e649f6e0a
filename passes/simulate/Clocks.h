// Trades time for energy, by a clock for each stage.

#ifndef RADDLE_PASSES_SIMULATE_CLOCKS_H
#define RADDLE_PASSES_SIMULATE_CLOCKS_H

#include "passes/simulate/Search.h"

namespace raddle::simulate {

/// Fills in the frontier from the best layout and its runners-up, and makes the
/// point that the job's goal asks for the best. If no point keeps the power
/// cap, that is the one with the least power.
void chooseClocks(const Job &job, const ProfileSource &profiles,
                  Choice &choice);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_CLOCKS_H
