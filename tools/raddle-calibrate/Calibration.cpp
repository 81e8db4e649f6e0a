// Scales each rate until the cost model predicts the time that a probe took.

#include "tools/raddle-calibrate/Calibration.h"

#include "passes/simulate/Kernels.h"
#include "passes/simulate/Network.h"
#include "runtime/device/HostCpu.h"

#include <algorithm>
#include <cmath>

namespace raddle::calibrate {

namespace {

constexpr int64_t kMiB = 1 << 20;

/// The IR that gives a tensor's type the name `name`.
std::string alias(const char *name, const std::vector<int64_t> &shape,
                  const char *element = "f32") {
  std::string extents;
  for (int64_t extent : shape)
    extents += joinText(extents.empty() ? "" : ", ", extent);
  return joinText('!', name, " = !graph.tensor<[", extents, "], ", element,
                  ">\n");
}

/// A layer's product, and the two that give its gradients.
constexpr const char *kProducts = R"mlir(
func.func @main(%x: !x, %w: !w) -> (!x, !w) {
  %y = graph.matmul %x, %w : (!x, !w) -> !y
  %wt = graph.transpose %w [0, 2, 1] : (!w) -> !wt
  %dx = graph.matmul %y, %wt : (!y, !wt) -> !x
  %xt = graph.transpose %x [0, 2, 1] : (!x) -> !xt
  %dw = graph.matmul %xt, %y : (!xt, !y) -> !w
  return %dx, %dw : !x, !w
})mlir";

constexpr const char *kCausalAttention = R"mlir(
func.func @main(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %positions = graph.iota : !positions
  %column = graph.reshape %positions : (!positions) -> !column
  %queries = graph.broadcast %column : (!column) -> !pairs
  %keys = graph.transpose %queries [0, 1, 3, 2] : (!pairs) -> !pairs
  %seen = graph.compare le %keys, %queries : (!pairs, !pairs) -> !mask
  %zero = graph.splat(0.0 : f32) : !plane
  %never = graph.splat(0xFF800000 : f32) : !plane
  %plane = graph.select %seen, %zero, %never : (!mask, !plane, !plane) -> !plane
  %bias = graph.broadcast %plane : (!plane) -> !bias
  %y = graph.attention %q, %k, %v, %bias scale 0.125
      : (!heads, !heads, !heads, !bias) -> !heads
  return %y : !heads
})mlir";

constexpr const char *kAddition = R"mlir(
func.func @main(%a: !rows, %b: !rows) -> !rows {
  %sum = graph.binary add %a, %b : (!rows, !rows) -> !rows
  return %sum : !rows
})mlir";

constexpr const char *kSumOverDevices = R"mlir(
func.func @main(%rows: !rows) -> !row {
  %sum = graph.reduce sum %rows [0] : (!rows) -> !row
  return %sum : !row
})mlir";

class Calibrator {
public:
  /// The probes take so many turns of time between them.
  static constexpr double kTurns = 12;

  Calibrator(const Machine &machine, double seconds)
      : machine(machine), devices(machine.devices),
        turnSeconds(seconds / kTurns),
        nodes(cluster::nominalCluster("cpu", devices).nodeTypes[0]) {
    nodes.devicesPerNode = devices;
    device.memoryBytes =
        std::floor(double(runtime::usableMemoryBytes()) / double(devices));
  }

  /// It comes first, while this process is still small.
  Status measureLaunch() {
    constexpr int kKernels = 64;
    std::string graph =
        alias("m", {devices, 4, 4}) + "func.func @main(%0: !m) -> !m {\n";
    for (int index = 0; index < kKernels; ++index)
      graph += joinText('%', index + 1, " = graph.matmul %", index, ", %",
                        index, " : (!m, !m) -> !m\n");
    RADDLE_ASSIGN(Measurement found,
                  run(joinText(graph, "return %", kKernels, " : !m\n}"), 0.5));
    device.launchSeconds = found.kernelSeconds / kKernels;
    device.reservedBytes = double(found.residentBytes);
    return {};
  }

  Status measureMemory() {
    // Together, the tensors overflow any cache.
    int64_t bytes = std::max(128 * kMiB / devices, 8 * kMiB) / kMiB * kMiB;
    RADDLE_ASSIGN(
        Measurement found,
        run(alias("rows", {devices, bytes / 4096, 1024}) + kAddition, 2));
    device.memoryBytesPerSecond = 3 * double(bytes) / found.kernelSeconds;
    device.memoryEfficiency = 1;
    return {};
  }

  Status measureF32() { return measureProducts(device.f32, "f32", 4, 4); }
  Status measureHalf() { return measureProducts(device.half, "bf16", 2, 2); }

  Status measureAttention() {
    constexpr int64_t kLength = 512, kHeadSize = 64;
    int64_t heads = 8 * machine.threads;
    std::vector<int64_t> plane = {1, 1, kLength, kLength};
    RADDLE_ASSIGN(
        Measurement found,
        run(joinText(alias("heads", {devices, kLength, heads, kHeadSize}),
                     alias("positions", {kLength}, "i64"),
                     alias("column", {1, 1, kLength, 1}, "i64"),
                     alias("pairs", plane, "i64"), alias("mask", plane, "i1"),
                     alias("plane", plane),
                     alias("bias", {devices, heads, kLength, kLength}),
                     kCausalAttention),
            1.5));
    double predicted = simulate::fusedAttentionSeconds(
        device, {double(heads), kLength, kLength, kHeadSize, 4}, 0.5);
    device.attentionEfficiency = std::min(
        device.attentionEfficiency * predicted / found.kernelSeconds, 1.0);
    return {};
  }

  Status measureCollectives() {
    if (devices == 1)
      return {};
    constexpr int64_t kSmallBytes = 64, kLargeBytes = 8 * kMiB;
    auto allReduce = [&](int64_t bytes, double turns) {
      return run(joinText(alias("rows", {devices, bytes / 4}),
                          alias("row", {1, bytes / 4}), kSumOverDevices),
                 turns);
    };
    RADDLE_ASSIGN(Measurement small, allReduce(kSmallBytes, 0.5));
    RADDLE_ASSIGN(Measurement large, allReduce(kLargeBytes, 1.5));
    auto predict = [&](double bytes) {
      return simulate::Group(nodes, devices, 1)
          .seconds(simulate::Collective::AllReduce, bytes);
    };
    cluster::Link &link = nodes.inNode;
    link.latencySeconds *= small.collectiveSeconds / predict(kSmallBytes);
    link.bytesPerSecond *= predict(kLargeBytes) / large.collectiveSeconds;
    if (!std::isfinite(link.bytesPerSecond))
      return Error(Code::Internal, "the devices exchanged nothing");
    return {};
  }

  const cluster::NodeType &result() const { return nodes; }

private:
  Result<Measurement> run(const std::string &graph, double turns) const {
    return probe(graph, machine, turns * turnSeconds);
  }

  Status measureProducts(cluster::MatrixRate &rate, const char *element,
                         double elementBytes, double turns) {
    constexpr int64_t kDepth = 768, kColumns = 1536;
    int64_t rows = 512 * std::min(machine.threads, 8);
    RADDLE_ASSIGN(
        Measurement found,
        run(joinText(alias("x", {devices, rows, kDepth}, element),
                     alias("xt", {devices, kDepth, rows}, element),
                     alias("w", {devices, kDepth, kColumns}, element),
                     alias("wt", {devices, kColumns, kDepth}, element),
                     alias("y", {devices, rows, kColumns}, element), kProducts),
            turns));
    simulate::ProductShape shape{1, double(rows), kColumns, kDepth,
                                 elementBytes};
    cluster::Device unbound = device;
    unbound.memoryBytesPerSecond = INFINITY;
    double predicted = 0;
    for (auto part : {shape, shape.lhsGradient(), shape.rhsGradient()})
      predicted += simulate::productSeconds(unbound, part);
    rate.peak = rate.sustained *= predicted / found.kernelSeconds;
    return {};
  }

  const Machine &machine;
  int64_t devices;
  double turnSeconds;
  cluster::NodeType nodes;
  cluster::Device &device = nodes.device;
};

} // namespace

Result<cluster::NodeType>
measureMachine(const Machine &machine, double seconds,
               const std::function<void(const char *)> &announce) {
  const std::pair<const char *, Status (Calibrator::*)()> steps[] = {
      {"launches", &Calibrator::measureLaunch},
      {"memory", &Calibrator::measureMemory},
      {"products in f32", &Calibrator::measureF32},
      {"products in bf16", &Calibrator::measureHalf},
      {"attention", &Calibrator::measureAttention},
      {"collectives", &Calibrator::measureCollectives}};
  Calibrator calibrator(machine, seconds);
  for (auto [name, measure] : steps) {
    announce(name);
    if (Status status = (calibrator.*measure)(); !status.ok())
      return status.error().within("cannot measure ", name);
  }
  return calibrator.result();
}

} // namespace raddle::calibrate
