// Prices one microbatch's passes through a block, on one rank.

#ifndef RADDLE_PASSES_SIMULATE_BLOCKCOST_H
#define RADDLE_PASSES_SIMULATE_BLOCKCOST_H

#include "passes/simulate/Profile.h"
#include "passes/simulate/Simulation.h"

namespace raddle::simulate {

/// A rank's device, and its place in the mesh.
struct Seat {
  const cluster::NodeType *nodes;
  Ranks ranks;
  std::array<Group, kAxes> groups;
};

struct PassSeconds {
  double compute = 0;
  /// What computing does not hide.
  double communication = 0;

  double total() const { return compute + communication; }
};

/// The arrays have an entry for each kind of `Recompute`.
struct BlockCost {
  PassSeconds forward, backward;
  std::array<PassSeconds, 3> recomputation;
  std::array<double, 3> keptBytes = {}, transientBytes = {};
  double outputBytes = 0, cacheBytes = 0;
  double trainedElements = 0, frozenBytes = 0, sharedTrainedElements = 0;
  double expertElements = 0;
  /// What the model's own arithmetic would take at the device's peak rate.
  double idealSeconds = 0;
};

BlockCost priceBlock(const Block &block, const Job &job, const Seat &seat);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_BLOCKCOST_H
