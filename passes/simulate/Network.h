// Predicts how long collectives and transfers take.

#ifndef RADDLE_PASSES_SIMULATE_NETWORK_H
#define RADDLE_PASSES_SIMULATE_NETWORK_H

#include "runtime/cluster/Cluster.h"

namespace raddle::simulate {

enum class Collective : uint8_t {
  AllReduce,
  AllGather,
  ReduceScatter,
  AllToAll,
};

/// The links that join `ranks` ranks, which lie `stride` apart.
class Group {
public:
  Group() = default;
  Group(const cluster::NodeType &nodes, int64_t ranks, int64_t stride);

  /// `bytes` are those of the tensor that is whole over the group.
  double seconds(Collective kind, double bytes) const;
  /// From one member to the next, over the slowest link between any two.
  double transferSeconds(double bytes) const;

private:
  double ranks = 1;
  double latencySeconds = 0;
  /// A ring enters and leaves a node through the links of all its members.
  double ringSecondsPerByte = 0;
  cluster::Link outermost;
};

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_NETWORK_H
