// Predicts how long collectives and transfers take.

#include "passes/simulate/Network.h"

#include <algorithm>
#include <cmath>

namespace raddle::simulate {

/// Against an all-reduce, which goes there and back but starts only once.
constexpr double kOneWayLatency = 0.7;

static double secondsPerByte(const cluster::Link &link) {
  return 1 / (link.bytesPerSecond * link.efficiency);
}

/// The members that the worst placed group has in one of the domains of `size`
/// into which `devices` fall.
static int64_t membersInside(int64_t size, int64_t devices, int64_t ranks,
                             int64_t stride) {
  size = std::min(size, devices);
  int64_t span = ranks * stride;
  if (span > size)
    return std::max<int64_t>(size / stride, 1);
  bool straddles = devices > size && size % span != 0;
  return straddles ? (ranks + 1) / 2 : ranks;
}

Group::Group(const cluster::NodeType &nodes, int64_t members, int64_t stride)
    : ranks(double(members)) {
  int64_t joined = 1;
  auto join = [&](const cluster::Link &link, int64_t inside) {
    if (inside <= joined)
      return;
    latencySeconds += link.latencySeconds *
                      std::ceil(std::log2(double(inside) / double(joined)));
    ringSecondsPerByte =
        std::max(ringSecondsPerByte, secondsPerByte(link) / double(joined));
    outermost = link;
    joined = inside;
  };
  auto inside = [&](int64_t size) {
    return membersInside(size, nodes.devices, members, stride);
  };
  join(nodes.inNode, inside(nodes.devicesPerNode));
  if (nodes.devicesPerSupernode > 0)
    join(nodes.inSupernode, inside(nodes.devicesPerSupernode));
  join(nodes.betweenNodes, members);
}

double Group::seconds(Collective kind, double bytes) const {
  if (ranks == 1 || bytes == 0)
    return 0;
  double sentBytes = bytes * (ranks - 1) / ranks;
  if (kind == Collective::AllToAll)
    return kOneWayLatency * latencySeconds +
           sentBytes / ranks * secondsPerByte(outermost);
  // An all-reduce scatters and then gathers.
  if (kind == Collective::AllReduce)
    return latencySeconds + 2 * sentBytes * ringSecondsPerByte;
  return kOneWayLatency * latencySeconds + sentBytes * ringSecondsPerByte;
}

double Group::transferSeconds(double bytes) const {
  if (ranks == 1)
    return 0;
  return kOneWayLatency * outermost.latencySeconds +
         bytes * secondsPerByte(outermost);
}

} // namespace raddle::simulate
