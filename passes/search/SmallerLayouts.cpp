// Chooses the layouts on which training goes on after devices are lost.

#include "passes/search/SmallerLayouts.h"

#include "passes/simulate/DeviceLadder.h"
#include "passes/simulate/Explanations.h"

#include "mlir/IR/Diagnostics.h"

namespace raddle {

using simulate::Layout;
using simulate::Simulation;

/// Where two pins cannot both hold, the earlier does.
constexpr StringLiteral kKeysByPrecedence[] = {
    "tp",         "pp",   "cp",        "ep",           "sp",
    "interleave", "zero", "recompute", "microbatches", "dp"};

std::string describeDevices(int64_t count) {
  return std::to_string(count) + (count == 1 ? " device" : " devices");
}

namespace {
/// The search on one number of devices.
class Rung {
public:
  Rung(const SearchRequest &main, int64_t devices, Preview preview)
      : pins(main.parallel.pins), request(main), preview(preview) {
    request.parallel.devices = devices;
    request.cluster = simulate::survivorsOf(main.cluster, devices);
  }

  /// If nothing fits, says why.
  llvm::Expected<SmallerLayout> choose(const Layout &main) {
    if (holds(pins) || holdsWithFewerReplicas(main))
      return std::move(chosen);
    if (!holds({}))
      return llvm::createStringError(obstacle);
    for (StringRef key : kKeysByPrecedence) {
      if (!pins.contains(key))
        continue;
      llvm::StringMap<int64_t> more = chosen.request.parallel.pins;
      more[key] = pins.at(key);
      holds(more);
    }
    return std::move(chosen);
  }

private:
  bool holdsWithFewerReplicas(const Layout &main) {
    int64_t replica = main.tp * main.pp * main.cp;
    if (!pins.contains("dp") || request.parallel.devices % replica != 0)
      return false;
    llvm::StringMap<int64_t> fewer = pins;
    fewer["dp"] = request.parallel.devices / replica;
    return holds(fewer);
  }

  /// Sets `chosen` if a layout with these pins fits, and else `obstacle`.
  bool holds(const llvm::StringMap<int64_t> &tried) {
    request.parallel.pins = tried;
    std::optional<Simulation> best = preview(request);
    if (best && best->fits()) {
      chosen = {request, std::move(*best)};
      return true;
    }
    obstacle = best ? "the model does not fit: the nearest layout, " +
                          describe(best->layout) + ", needs " +
                          simulate::describeNeed(*best)
                    : "the model cannot be split so many ways";
    return false;
  }

  const llvm::StringMap<int64_t> &pins;
  SearchRequest request;
  Preview preview;
  SmallerLayout chosen;
  std::string obstacle;
};
} // namespace

/// Fewer replicas are the point of a smaller layout, so `dp` is never named.
static std::string describeDroppedPins(ParallelOptions asked,
                                       const ParallelOptions &kept) {
  asked.pins.erase("dp");
  for (StringRef key : kept.pins.keys())
    asked.pins.erase(key);
  return asked.pinsAsText();
}

FailureOr<SmallerLayouts> chooseSmallerLayouts(Location location,
                                               const SearchRequest &request,
                                               int64_t minDevices,
                                               Preview preview) {
  std::optional<Simulation> main = preview(request);
  if (!main)
    return emitError(location, "the model has no layout to make smaller");
  int64_t devicesPerNode = 1;
  for (const cluster::NodeType &nodes : request.cluster.nodeTypes)
    devicesPerNode = std::max(devicesPerNode, nodes.devicesPerNode);

  SmallerLayouts layouts;
  for (int64_t devices :
       simulate::deviceLadder(main->layout, devicesPerNode, minDevices)) {
    auto leaveOut = [&] {
      return emitRemark(location) << "there is no layout for "
                                  << describeDevices(devices) << ", since ";
    };
    llvm::Expected<SmallerLayout> layout =
        Rung(request, devices, preview).choose(main->layout);
    if (!layout && devices == minDevices)
      return emitError(location)
             << "there is no layout for --min-devices " << devices << ", since "
             << toString(layout.takeError()) << "; give another number";
    if (!layout) {
      leaveOut() << toString(layout.takeError());
      continue;
    }
    // Predictions for machines that nobody described are too rough for this.
    if (!request.cluster.isNominal && !layouts.empty() &&
        layouts.back().best.stepSeconds <= layout->best.stepSeconds) {
      leaveOut() << "it would be no faster than that for "
                 << layouts.back().request.parallel.devices;
      continue;
    }
    if (std::string dropped =
            describeDroppedPins(request.parallel, layout->request.parallel);
        !dropped.empty())
      emitRemark(location) << "--parallel " << dropped << " cannot hold on "
                           << describeDevices(devices)
                           << ", so the search chooses instead";
    layouts.push_back(std::move(*layout));
  }
  std::ranges::reverse(layouts);
  return layouts;
}

} // namespace raddle
