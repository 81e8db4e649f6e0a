// Describes machines: their devices, and the links between those.

#ifndef RADDLE_RUNTIME_CLUSTER_CLUSTER_H
#define RADDLE_RUNTIME_CLUSTER_CLUSTER_H

#include "runtime/cluster/Software.h"

#include <string>
#include <string_view>
#include <vector>

namespace raddle::cluster {

constexpr double kGiB = 1 << 30;
constexpr int64_t kMaxDevices = 1 << 20;

/// Arithmetic on matrices of one element type, in operations a second.
struct MatrixRate {
  /// The maker's figure. 0 if the device lacks the type.
  double peak = 0;
  /// What busy processors keep up for minutes, within the power limit.
  double sustained = 0;
};

struct Device {
  std::string name;
  /// As `--target` takes it. Empty if Raddle cannot compile for the device.
  std::string target;

  MatrixRate f32, half, fp8;
  /// Fused attention's share of the sustained rate, over long sequences.
  double attentionEfficiency = 1;
  /// Each processor takes one tile of a product's result at a time.
  int64_t processors = 1;
  int64_t tileRows = 1, tileColumns = 1;
  /// Starting and ending a tile costs as much as this many steps of its sum.
  double tileOverheadDepth = 0;
  double launchSeconds = 0;

  double memoryBytes = 0;
  /// Of that, what the driver and the libraries take.
  double reservedBytes = 0;
  double memoryBytesPerSecond = 0;
  /// The share of that rate which kernels reach.
  double memoryEfficiency = 1;
  /// The share of a collective's time that computing meanwhile wins back.
  double overlapEfficiency = 0;
  /// The share by which the slowest device of a job lags further behind, each
  /// time that the job's devices double.
  double lagPerDoubling = 0;

  /// These are 0 where they are not known.
  double watts = 0;
  double pricePerHour = 0;
  double failuresPerHour = 0;
};

struct Link {
  /// One way, for each device.
  double bytesPerSecond = 0;
  /// The share of that rate which large collectives reach.
  double efficiency = 1;
  /// Of an all-reduce, for each doubling of its parties.
  double latencySeconds = 0;
};

/// All the nodes of one kind. The last of them may be partly used.
struct NodeType {
  Device device;
  int64_t devices = 1;
  int64_t devicesPerNode = 1;
  /// 0 if nodes are not grouped.
  int64_t devicesPerSupernode = 0;
  Link inNode, inSupernode, betweenNodes;
};

/// What faults are like, and what mending one takes. The defaults are
/// assumptions.
struct Faults {
  /// The share of them that harm no device and no state.
  double transientShare = 0.2;
  /// The share of the others that take the state's copy in memory too.
  double correlatedShare = 0.05;
  /// To notice one, and to connect the ranks again.
  double reconnectSeconds = 30;
  double repairSeconds = 24 * 3600;
  /// Of the checkpoints' storage, for the whole job.
  double storageBytesPerSecond = 10e9;
};

struct Cluster {
  /// Ranks are given to devices in this order.
  std::vector<NodeType> nodeTypes;
  Software software;
  Faults faults;
  /// Nobody described these machines, so their memory is a guess.
  bool isNominal = false;

  int64_t countDevices() const;
  /// Over all the devices, or 0 unless it is known for each.
  double meanOf(double Device::*figure) const;
  /// "a100-80:32+h100:32"
  std::string str() const;
  /// With `numerator / denominator` times the devices of each type. Nothing if
  /// that is not a whole number.
  std::optional<Cluster> scaled(int64_t numerator, int64_t denominator) const;
};

/// One node type, with one device, for each name that `--cluster` knows.
const std::vector<NodeType> &presets();

/// Reads the value of `--cluster`: terms of the form PRESET:COUNT, joined by
/// "+". A term may end in "@GBPS", each device's Gb/s between nodes.
Result<Cluster> parseCluster(std::string_view text);

/// What is assumed of `devices` devices of which only the `--target` is known.
/// It does not depend on the machine that asks.
Cluster nominalCluster(std::string_view target, int64_t devices);

} // namespace raddle::cluster

#endif // RADDLE_RUNTIME_CLUSTER_CLUSTER_H
