// The numbers of devices that are worth a layout, for a job that may lose some.

#ifndef RADDLE_PASSES_SIMULATE_DEVICELADDER_H
#define RADDLE_PASSES_SIMULATE_DEVICELADDER_H

#include "passes/simulate/Simulation.h"

namespace raddle::simulate {

constexpr size_t kMaxRungs = 8;

/// At most `kMaxRungs` counts below that of `layout`, rising from `fewest`.
/// They are what is left after the loss of a device, a node, or a share of the
/// job, in whole replicas of `layout` while there is one, and else in stages.
std::vector<int64_t> deviceLadder(const Layout &layout, int64_t devicesPerNode,
                                  int64_t fewest);

/// Nobody knows which devices will be left, so they are all taken to be of the
/// kind that has the least memory.
cluster::Cluster survivorsOf(cluster::Cluster cluster, int64_t devices);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_DEVICELADDER_H
