// Cuts a model into a pipeline's chunks.

#ifndef RADDLE_PASSES_SIMULATE_STAGECUTS_H
#define RADDLE_PASSES_SIMULATE_STAGECUTS_H

#include "passes/simulate/StepCosts.h"

namespace raddle::simulate {

/// The first segment of each chunk, and then the number of segments, which must
/// be at least that of the chunks. Stages take about as long as one another on
/// their own devices, as far as their memory allows.
std::vector<int> cutStages(const StepCosts &costs);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_STAGECUTS_H
