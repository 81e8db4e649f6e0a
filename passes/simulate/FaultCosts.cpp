// Prices saves and recoveries by the state that they move.

#include "passes/simulate/FaultCosts.h"

#include <algorithm>

namespace raddle::simulate {

/// Between a device and its host, as over 16 lanes of PCIe 4.
constexpr double kHostBytesPerSecond = 25e9;

double meanFailuresPerHour(const cluster::Cluster &cluster) {
  return cluster.meanOf(&cluster::Device::failuresPerHour);
}

std::optional<cluster::FaultModel>
priceFaults(const Simulation &step, const cluster::Cluster &cluster) {
  cluster::FaultModel model{.devices = cluster.countDevices(),
                            .repairSeconds = cluster.faults.repairSeconds,
                            .stepSeconds = step.stepSeconds};
  model.faultsPerSecond =
      double(model.devices) * meanFailuresPerHour(cluster) / 3600;
  if (model.faultsPerSecond == 0)
    return std::nullopt;
  // In bytes a second: to the device's own host, and to a snapshot's holder.
  double toHost = kHostBytesPerSecond, toHolder = toHost;
  for (const cluster::NodeType &nodes : cluster.nodeTypes) {
    toHost = std::min(toHost, nodes.device.memoryBytesPerSecond);
    toHolder = std::min(toHolder, toHost);
    if (model.devices > nodes.devices || nodes.devices > nodes.devicesPerNode)
      toHolder = std::min(toHolder, nodes.betweenNodes.bytesPerSecond *
                                        nodes.betweenNodes.efficiency);
  }

  // Replicas share the work of a save.
  const Layout &layout = step.layout;
  int64_t replicas = layout.cp * (layout.zero > 0 ? 1 : layout.dp / layout.ep);
  double mostBytes = 0, allBytes = 0;
  for (const Stage &stage : step.stages) {
    mostBytes = std::max(mostBytes, stage.memory.state);
    allBytes += stage.memory.state * double(model.devices) /
                double(layout.pp * replicas);
  }
  const cluster::Faults &faults = cluster.faults;
  model.snapshotSeconds = mostBytes / double(replicas) / toHolder;
  model.checkpointSeconds = mostBytes / double(replicas) / toHost;
  model.writeSeconds = allBytes / faults.storageBytesPerSecond;

  using enum cluster::FaultModel::Level;
  model.shareOut(faults.transientShare, faults.correlatedShare, replicas > 1);
  model.levels[kRebuild].seconds = faults.reconnectSeconds;
  model.levels[replicas > 1 ? kReplica : kSnapshot].seconds =
      faults.reconnectSeconds + mostBytes / toHolder +
      // Replicas lend their state by making a snapshot.
      (replicas > 1 ? model.snapshotSeconds : 0);
  model.levels[kCheckpoint].seconds =
      faults.reconnectSeconds +
      std::max(model.writeSeconds, mostBytes / toHolder);
  return model;
}

} // namespace raddle::simulate
