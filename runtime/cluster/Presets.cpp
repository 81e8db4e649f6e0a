// The devices that `--cluster` knows by name.
//
// Peaks, memory, links and power are the makers' figures. Sustained rates and
// efficiencies are fitted to published runs, or else taken from a like device.

#include "runtime/cluster/Cluster.h"

namespace raddle::cluster {

constexpr double kTera = 1e12, kGiga = 1e9;

/// One core with 256-bit vectors, and shared memory between processes.
static NodeType cpu() {
  Link sharedMemory{.bytesPerSecond = 5 * kGiga, .latencySeconds = 10e-6};
  return {.device = {.name = "cpu",
                     .target = "cpu",
                     .f32 = {100 * kGiga, 80 * kGiga},
                     .half = {100 * kGiga, 80 * kGiga},
                     .attentionEfficiency = 0.7,
                     .tileRows = 6,
                     .tileColumns = 16,
                     .tileOverheadDepth = 8,
                     .launchSeconds = 0.5e-6,
                     .memoryBytes = 64 * kGiB,
                     .memoryBytesPerSecond = 15 * kGiga,
                     .watts = 10},
          .devicesPerNode = 64,
          .inNode = sharedMemory,
          .betweenNodes = {100 * kGiga / 8, 0.8, 40e-6}};
}

static NodeType a100With80() {
  return {.device = {.name = "a100-80",
                     .target = "cuda:sm_80",
                     .f32 = {19.5 * kTera, 18 * kTera},
                     .half = {312 * kTera, 280 * kTera},
                     .attentionEfficiency = 0.52,
                     .processors = 108,
                     .tileRows = 128,
                     .tileColumns = 256,
                     .tileOverheadDepth = 90,
                     .launchSeconds = 4e-6,
                     .memoryBytes = 80 * kGiB,
                     .reservedBytes = 3 * kGiB,
                     .memoryBytesPerSecond = 2.039 * kTera,
                     .memoryEfficiency = 0.8,
                     .overlapEfficiency = 0.75,
                     .lagPerDoubling = 0.006,
                     .watts = 400,
                     .failuresPerHour = 1 / 50700.0},
          .devicesPerNode = 8,
          .inNode = {300 * kGiga, 0.77, 24e-6},
          .betweenNodes = {200 * kGiga / 8, 0.8, 80e-6}};
}

static NodeType a100With40() {
  NodeType node = a100With80();
  node.device.name = "a100-40";
  node.device.memoryBytes = 40 * kGiB;
  node.device.memoryBytesPerSecond = 1.555 * kTera;
  return node;
}

static NodeType h100() {
  NodeType node = a100With80();
  Device &device = node.device;
  device.name = "h100";
  device.target = "cuda:sm_90";
  device.f32 = {67 * kTera, 52 * kTera};
  device.half = {989 * kTera, 725 * kTera};
  device.fp8 = {1979 * kTera, 1390 * kTera};
  device.attentionEfficiency = 0.37;
  device.processors = 132;
  device.memoryBytesPerSecond = 3.35 * kTera;
  device.watts = 700;
  node.inNode = {450 * kGiga, 0.82, 16e-6};
  node.betweenNodes.bytesPerSecond = 400 * kGiga / 8;
  return node;
}

static NodeType h100WithHbm2e() {
  NodeType node = h100();
  Device &device = node.device;
  device.name = "h100-hbm2e";
  device.memoryBytes = 96 * kGiB;
  device.memoryBytesPerSecond = 2.4 * kTera;
  device.watts = 500;
  // The same chip, whose clock falls to keep within less power.
  for (MatrixRate *rate : {&device.f32, &device.half, &device.fp8})
    rate->sustained *= 0.8;
  return node;
}

static NodeType h200() {
  NodeType node = h100();
  node.device.name = "h200";
  node.device.memoryBytes = 141 * kGiB;
  node.device.memoryBytesPerSecond = 4.8 * kTera;
  return node;
}

static NodeType b200() {
  NodeType node = h100();
  Device &device = node.device;
  device.name = "b200";
  device.target = "cuda:sm_100";
  device.f32 = {75 * kTera, 60 * kTera};
  device.half = {2250 * kTera, 1590 * kTera};
  device.fp8 = {4500 * kTera, 3050 * kTera};
  device.processors = 148;
  device.memoryBytes = 180 * kGiB;
  device.memoryBytesPerSecond = 8 * kTera;
  device.watts = 1000;
  node.inNode.bytesPerSecond = 900 * kGiga;
  return node;
}

static NodeType l40s() {
  NodeType node = h100();
  Device &device = node.device;
  device.name = "l40s";
  device.target = "cuda:sm_89";
  device.f32 = {91.6 * kTera, 55 * kTera};
  device.half = {362 * kTera, 240 * kTera};
  device.fp8 = {733 * kTera, 460 * kTera};
  device.attentionEfficiency = 0.52;
  device.processors = 142;
  device.memoryBytes = 48 * kGiB;
  device.memoryBytesPerSecond = 0.864 * kTera;
  device.watts = 350;
  node.inNode = {32 * kGiga, 0.75, 30e-6};
  return node;
}

/// From third parties' figures. No rate in f32 is known, so it is a guess.
static NodeType ascend910c() {
  NodeType node = h100();
  Device &device = node.device;
  device.name = "ascend-910c";
  device.target = "";
  device.f32 = {188 * kTera, 130 * kTera};
  device.half = {752 * kTera, 520 * kTera};
  device.fp8 = {};
  device.processors = 48;
  device.memoryBytes = 128 * kGiB;
  device.memoryBytesPerSecond = 3.2 * kTera;
  device.watts = 0;
  node.inNode.bytesPerSecond = 392 * kGiga;
  node.devicesPerSupernode = 384;
  node.inSupernode = {392 * kGiga, 0.8, 24e-6};
  return node;
}

const std::vector<NodeType> &presets() {
  // The first preset of a target stands for it when no cluster is given.
  static const std::vector<NodeType> kPresets = {
      a100With80(), a100With40(), h100(), h100WithHbm2e(), h200(), b200(),
      l40s(),       ascend910c(), cpu()};
  return kPresets;
}

} // namespace raddle::cluster
