// The numbers of devices that are worth a layout, for a job that may lose some.

#include "passes/simulate/DeviceLadder.h"

#include <algorithm>
#include <set>

namespace raddle::simulate {

static int64_t roundDownToWholeParts(int64_t devices, const Layout &layout) {
  int64_t stage = layout.tp * layout.cp;
  int64_t replica = stage * layout.pp;
  for (int64_t part : {replica * layout.ep, replica, stage})
    if (part <= devices)
      return devices / part * part;
  return devices;
}

std::vector<int64_t> deviceLadder(const Layout &layout, int64_t devicesPerNode,
                                  int64_t fewest) {
  int64_t all = layout.dp * layout.tp * layout.pp * layout.cp;
  if (fewest >= all)
    return {};
  // The likeliest needs come first.
  std::vector<int64_t> needs = {all - 1, all - devicesPerNode, all / 2,
                                all * 3 / 4, all * 7 / 8};
  for (int64_t left = all / 4; left > fewest; left /= 2)
    needs.push_back(left);

  std::set<int64_t> rungs = {fewest};
  for (int64_t left : needs)
    if (int64_t rung = roundDownToWholeParts(left, layout);
        rung > fewest && rungs.size() < kMaxRungs)
      rungs.insert(rung);
  return {rungs.begin(), rungs.end()};
}

cluster::Cluster survivorsOf(cluster::Cluster cluster, int64_t devices) {
  cluster::NodeType least = std::ranges::min(
      cluster.nodeTypes, {}, [](const cluster::NodeType &nodes) {
        return nodes.device.memoryBytes - nodes.device.reservedBytes;
      });
  least.devices = devices;
  cluster.nodeTypes = {least};
  return cluster;
}

} // namespace raddle::simulate
