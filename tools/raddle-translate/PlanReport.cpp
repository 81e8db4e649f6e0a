// What `raddle plan` prints.

#include "tools/raddle-translate/PlanReport.h"

#include "dialects/graph/Training.h"
#include "passes/search/SearchLayout.h"
#include "passes/simulate/Explanations.h"
#include "runtime/cluster/Quantity.h"
#include "tools/raddle-translate/PlanGoodput.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace raddle {

using namespace simulate;
using llvm::formatv;
namespace json = llvm::json;

double peakBytesOf(const Simulation &simulation) {
  double peak = 0;
  for (const Stage &stage : simulation.stages)
    peak = std::max(peak, stage.memory.total());
  return peak;
}

/// Such as "1 x 2, 3 x 3 layers on a100-80, 4 x 7 layers on h100".
static std::string describeStages(ArrayRef<Stage> stages) {
  SmallVector<std::string> runs;
  while (!stages.empty()) {
    const Stage &first = stages.front();
    size_t count = stages
                       .take_while([&](const Stage &stage) {
                         return stage.layers == first.layers &&
                                stage.device == first.device;
                       })
                       .size();
    stages = stages.drop_front(count);
    bool endsDevice = stages.empty() || stages.front().device != first.device;
    runs.push_back(formatv("{0} x {1}{2}", count, first.layers,
                           endsDevice ? " layers on " + first.device : ""));
  }
  return llvm::join(runs, ", ");
}

std::string describeShares(ArrayRef<BatchShare> shares) {
  SmallVector<std::string> runs;
  for (BatchShare share : shares)
    runs.push_back(formatv("{0} x {1} rows", share.ranks, share.rows));
  return llvm::join(runs, ", ") + " of a microbatch";
}

std::string formatJoules(double joules) {
  if (joules >= 1e6)
    return formatv("{0:F2} MJ", joules / 1e6);
  return joules >= 1e3 ? formatv("{0:F2} kJ", joules / 1e3).str()
                       : formatv("{0:F2} J", joules).str();
}

std::string describeClocks(const Simulation &step) {
  if (llvm::all_of(step.stages,
                   [](const Stage &stage) { return stage.clock == 1; }))
    return "";
  auto shares = llvm::map_range(step.stages, [](const Stage &stage) {
    return formatv("{0:P0}", stage.clock).str();
  });
  return llvm::join(shares, ", ") + " of the highest";
}

static void printChoice(raw_ostream &out, const Simulation &best,
                        bool isTraining) {
  auto heading = [&](StringRef name) -> raw_ostream & {
    return out << formatv("{0,-10}", name);
  };
  heading("Layout") << describe(best.layout) << '\n';
  if (best.stages.size() > 1)
    heading("Stages") << describeStages(best.stages) << '\n';
  if (!best.shares.empty())
    heading("Shares") << describeShares(best.shares) << '\n';

  heading(isTraining ? "Step" : "Run")
      << formatv("{0}, at {1:P1} of the devices' peak\n",
                 formatSeconds(best.stepSeconds), best.utilisation);
  for (auto [name, part] : kTimeParts)
    if (double seconds = best.seconds.*part; seconds > 0)
      out << formatv("  {0,-14}{1,10}{2,7:P1}\n", name, formatSeconds(seconds),
                     seconds / best.stepSeconds);

  if (best.stepJoules > 0)
    heading("Energy") << formatv(
        "{0} at {1} (an estimate)\n", formatJoules(best.stepJoules),
        cluster::printQuantity(best.meanWatts(), cluster::Measure::Watts));
  if (std::string clocks = describeClocks(best); !clocks.empty())
    heading("Clocks") << clocks << '\n';

  const Stage &fullest = best.fullestStage();
  heading("Memory") << formatBytes(fullest.memory.total()) << " on the fullest "
                    << fullest.device << '\n';
  for (auto [name, part] : kMemoryParts)
    if (double bytes = fullest.memory.*part; bytes > 0)
      out << formatv("  {0,-14}{1,10}\n", name, formatBytes(bytes));
}

std::string reportAsText(const Choice &choice, const SmallerLayouts &smaller,
                         ModuleOp module, const cluster::Cluster &cluster) {
  std::string text;
  llvm::raw_string_ostream out(text);
  out << "Cluster   " << cluster.str()
      << (cluster.isNominal ? " (nominal; describe yours with --cluster)" : "")
      << '\n';
  if (std::string sizes = describeExampleSizes(module); !sizes.empty())
    out << "Sizes     " << sizes << " (examples; fix them with --shape)\n";
  printChoice(out, choice.best, graph::isTraining(module));
  if (graph::isTraining(module))
    GoodputReport(choice.best, cluster).print(out);

  if (!smaller.empty())
    out << "\nSmaller layouts, with the same batch\n"
           "   devices      time    memory\n";
  for (const SmallerLayout &layout : smaller)
    out << formatv("{0,10}{1,10}{2,10}  {3}\n", layout.request.parallel.devices,
                   formatSeconds(layout.best.stepSeconds),
                   formatBytes(peakBytesOf(layout.best)),
                   describe(layout.best.layout));

  if (!choice.runnersUp.empty())
    out << formatv("\nRunners-up, of {0} layouts priced and {1} simulated\n",
                   choice.candidates, choice.simulated);
  for (const auto &[simulation, reason] : choice.runnersUp)
    out << formatv("  {0,8}  {1}\n            {2}\n",
                   formatSeconds(simulation.stepSeconds),
                   describe(simulation.layout), reason);

  if (!choice.scaling.empty())
    out << "\nScaling, with the same batch\n   devices      time  efficiency\n";
  for (const ScalingPoint &point : choice.scaling)
    out << formatv("{0,10}{1,10}{2,12:P0}  {3}\n", point.devices,
                   formatSeconds(point.stepSeconds), point.efficiency,
                   describe(point.layout));
  return text;
}

namespace {

class JsonReport {
public:
  JsonReport(raw_ostream &stream, MLIRContext *context)
      : out(stream, /*IndentSize=*/2), context(context) {}

  void write(const Choice &choice, const SmallerLayouts &smaller,
             const cluster::Cluster &cluster, bool trains) {
    out.object([&] {
      out.attribute("cluster", cluster.str());
      out.attribute("devices", cluster.countDevices());
      writeSimulation(choice.best);
      if (trains)
        GoodputReport(choice.best, cluster).writeJson(out);
      out.attribute("candidates", choice.candidates);
      out.attribute("simulated", choice.simulated);
      writeList("stages", choice.best.stages,
                [&](const Stage &stage) { writeStage(stage); });
      writeList("shares", choice.best.shares, [&](BatchShare share) {
        out.attribute("ranks", share.ranks);
        out.attribute("rows", share.rows);
      });
      writeList("runners_up", choice.runnersUp, [&](const RunnerUp &loser) {
        writeSimulation(loser.simulation);
        out.attribute("reason", loser.reason);
      });
      writeList("smaller_layouts", smaller, [&](const SmallerLayout &layout) {
        out.attribute("devices", layout.request.parallel.devices);
        writeSimulation(layout.best);
      });
      writeList("frontier", choice.frontier, [&](const EnergyPoint &point) {
        writeLayout(point.layout);
        out.attribute("step_seconds", point.stepSeconds);
        out.attribute("step_joules", point.stepJoules);
      });
      writeList("scaling", choice.scaling, [&](const ScalingPoint &point) {
        out.attribute("devices", point.devices);
        writeLayout(point.layout);
        out.attribute("step_seconds", point.stepSeconds);
        out.attribute("efficiency", point.efficiency);
      });
    });
  }

private:
  void writeList(StringRef key, const auto &items, auto writeFields) {
    out.attributeArray(key, [&] {
      for (const auto &item : items)
        out.object([&] { writeFields(item); });
    });
  }

  void writeLayout(const Layout &layout) {
    out.attributeObject("parallel", [&] {
      for (NamedAttribute key : settingsOf(layout).asAttribute(context)) {
        if (auto number = dyn_cast<IntegerAttr>(key.getValue()))
          out.attribute(key.getName(), number.getInt());
        else
          out.attribute(key.getName(),
                        cast<StringAttr>(key.getValue()).getValue());
      }
    });
  }

  void writeBreakdown(const Breakdown &seconds) {
    out.attributeObject("seconds", [&] {
      for (auto [name, part] : kTimeParts)
        out.attribute(name, seconds.*part);
    });
  }

  void writeSimulation(const Simulation &simulation) {
    writeLayout(simulation.layout);
    out.attribute("step_seconds", simulation.stepSeconds);
    out.attribute("step_joules", simulation.stepJoules > 0
                                     ? json::Value(simulation.stepJoules)
                                     : nullptr);
    out.attribute("utilisation", simulation.utilisation);
    writeBreakdown(simulation.seconds);
    out.attribute("peak_bytes_per_device", std::round(peakBytesOf(simulation)));
  }

  void writeStage(const Stage &stage) {
    out.attribute("device", stage.device);
    out.attribute("layers", stage.layers);
    out.attribute("clock", stage.clock);
    writeBreakdown(stage.seconds);
    out.attributeObject("bytes", [&] {
      for (auto [name, part] : kMemoryParts)
        out.attribute(name, std::round(stage.memory.*part));
    });
  }

  json::OStream out;
  MLIRContext *context;
};

} // namespace

std::string reportAsJson(const Choice &choice, const SmallerLayouts &smaller,
                         ModuleOp module, const cluster::Cluster &cluster) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  JsonReport(stream, module.getContext())
      .write(choice, smaller, cluster, graph::isTraining(module));
  return text + "\n";
}

} // namespace raddle
