// The page's style, its figures and its tables.

#include "tools/raddle-translate/PlanPage.h"

#include "dialects/graph/Training.h"
#include "passes/search/SearchLayout.h"
#include "passes/simulate/Explanations.h"
#include "runtime/cluster/Quantity.h"
#include "tools/raddle-translate/PlanCharts.h"
#include "tools/raddle-translate/PlanGoodput.h"
#include "tools/raddle-translate/PlanReport.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace raddle {

using namespace simulate;
using llvm::formatv;

constexpr StringLiteral kHead = R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --soft: #59636e; --track: #eef0f3; --rule: #d5d9df;
  --blue: #5ba3e0; --green: #4cb58f; --orange: #f0a23a; --purple: #b78ad6; --grey: #a9b1bb; --red: #cf222e; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161c; --ink: #e6eaef; --soft: #9aa4b0; --track: #232933; --rule: #39414d; --grey: #6b7582; --red: #ff7b72; }
}
body { margin: 0 auto; padding: 24px 16px 48px; max-width: 1040px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums; print-color-adjust: exact; }
h1 { margin: 0; font-size: 24px; }
h2 { margin: 36px 0 10px; padding-bottom: 4px; border-bottom: 1px solid var(--rule); font-size: 18px; }
h3 { margin: 16px 0 6px; font-size: 14px; }
h1, p, code { overflow-wrap: anywhere; }
p { margin: 6px 0; }
code { font: 14px ui-monospace, monospace; }
.note, dt, th, .rows { color: var(--soft); font-size: 13px; font-weight: 400; }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(130px, 1fr)); gap: 8px; margin: 16px 0 0; }
dl div { padding: 8px 12px; border-radius: 6px; background: var(--track); }
dd { margin: 0; font-size: 20px; font-weight: 600; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 6px 16px 6px 0; text-align: left; vertical-align: top; }
td { border-top: 1px solid var(--rule); }
td:last-child { padding-right: 0; width: 100%; }
.figure { text-align: right; white-space: nowrap; }
tr.given .figure { font-weight: 700; }
td .bar { margin: 4px 0; height: 10px; }
.keys { display: flex; flex-wrap: wrap; gap: 2px 16px; margin: 0 0 10px; padding: 0; list-style: none; font-size: 13px; }
.keys i { display: inline-block; margin-right: 5px; width: 11px; height: 11px; vertical-align: -1px; }
.rows { --row: 28px; display: grid; grid-template-columns: auto minmax(0, 1fr); gap: 2px 8px; align-items: center; }
.rows.many { --row: 16px; font-size: 12px; line-height: 16px; }
.rows.noted { grid-template-columns: auto minmax(0, 1fr) fit-content(42%); }
.rows > span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.rows svg, .bar { width: 100%; height: var(--row); background: var(--track); }
.bar { position: relative; display: flex; }
.bar i { flex: none; }
.axis { display: flex; justify-content: space-between; }
i { background: var(--colour); }
rect { fill: var(--colour); shape-rendering: crispEdges; }
.forward, .compute, .weights { --colour: var(--blue); }
.backward, .recompute, .gradients { --colour: var(--green); }
.reduce, .communication, .activations, .cache { --colour: var(--orange); }
.update, .optimizer { --colour: var(--purple); }
.prepare, .bubble, .workspace { --colour: var(--grey); }
.idle { --colour: var(--track); outline: 1px solid var(--rule); }
.odd { fill: color-mix(in srgb, var(--colour) 60%, white); }
.edged { stroke: var(--track); }
i.limit { --colour: var(--red); width: 2px; }
.bar .limit { position: absolute; top: -1px; bottom: -1px; }
text { text-anchor: middle; dominant-baseline: central; pointer-events: none; }
.timeline text { fill: #10151b; font-size: 10px; }
.curve { width: 100%; height: 240px; }
.curve text { fill: var(--soft); font-size: 12px; }
.curve .level { text-anchor: end; }
.curve line, circle { stroke: var(--blue); stroke-width: 2; fill: var(--page); }
.curve .grid { stroke: var(--rule); stroke-width: 1; }
circle.given { fill: var(--blue); }
@media (max-width: 900px) { .timeline text { display: none; } }
@media (max-width: 600px) { th, td { padding-right: 10px; } .edged { stroke-width: .5; shape-rendering: auto; } }
</style>
)html";

/// As `--parallel` takes it, and free to wrap after each comma.
static std::string showLayout(const Layout &layout) {
  std::string text = describe(layout);
  return "<code>" + llvm::join(llvm::split(text, ','), ",<wbr>") + "</code>";
}

/// Over all the devices, or 0 unless it is known for each.
static double sumOver(const cluster::Cluster &cluster,
                      double cluster::Device::*figure) {
  return cluster.meanOf(figure) * double(cluster.countDevices());
}

static void writeFigures(raw_ostream &out, const Simulation &best,
                         const cluster::Cluster &cluster, StringRef step) {
  auto write = [&](const Twine &name, const std::string &value) {
    out << "<div><dt>" << name << "</dt><dd>" << value << "</dd></div>\n";
  };
  out << "<dl>\n";
  write("One " + step, formatSeconds(best.stepSeconds));
  write("Utilisation", formatv("{0:P1}", best.utilisation));
  write("Peak memory", formatBytes(peakBytesOf(best)));
  if (double watts = sumOver(cluster, &cluster::Device::watts); watts > 0)
    write("Rated power",
          cluster::printQuantity(watts, cluster::Measure::Watts));
  if (double price = sumOver(cluster, &cluster::Device::pricePerHour);
      price > 0)
    write("Cost of 1,000 " + step + "s",
          formatv("{0:F2}", 1000 * price * best.stepSeconds / 3600));
  if (double rate = sumOver(cluster, &cluster::Device::failuresPerHour);
      rate > 0)
    write("A failure every", rate > 1 / 48.0
                                 ? formatv("{0:F1} h", 1 / rate).str()
                                 : formatv("{0:F0} days", 1 / rate / 24).str());
  out << "</dl>\n";
}

static void writeRanking(raw_ostream &out, const Choice &choice) {
  double slowest = choice.best.stepSeconds;
  for (const RunnerUp &loser : choice.runnersUp)
    slowest = std::max(slowest, loser.simulation.stepSeconds);
  auto writeRow = [&](const Simulation &simulation, StringRef verdict) {
    out << formatv("<tr{0}><td class=\"figure\">{1}<td class=\"figure\">{2}"
                   "<td>{3}",
                   &simulation == &choice.best ? " class=\"given\"" : "",
                   formatSeconds(simulation.stepSeconds),
                   formatBytes(peakBytesOf(simulation)),
                   showLayout(simulation.layout));
    drawTimeBar(out, simulation.seconds, slowest);
    out << "<span class=\"note\">" << escapeHtml(verdict) << "</span>\n";
  };
  out << "<h2>Runners-up</h2>\n<table><tr><th class=\"figure\">Time<th "
         "class=\"figure\">Memory<th>Layout\n";
  writeRow(choice.best, "chosen");
  for (const auto &[simulation, reason] : choice.runnersUp)
    writeRow(simulation, reason);
  out << formatv("</table>\n<p class=\"note\">Of {0} layouts priced and {1} "
                 "simulated. The bars have the colours of the time breakdown."
                 "</p>\n",
                 choice.candidates, choice.simulated);
}

static void writeScaling(raw_ostream &out, ArrayRef<ScalingPoint> points,
                         int64_t devices) {
  out << "<h2>Scaling</h2>\n";
  if (points.size() < 2) {
    out << "<p>No other number of these devices has a layout that fits.</p>\n";
    return;
  }
  out << "<p class=\"note\">Throughput for each device, against the fewest "
         "devices shown, with the same batch and the best layout for each "
         "number, whatever axes were pinned.</p>\n";
  drawScaling(out, points, devices);
  out << "<table><tr><th class=\"figure\">Devices<th class=\"figure\">Time"
         "<th>Layout\n";
  for (const ScalingPoint &point : points)
    out << formatv("<tr{0}><td class=\"figure\">{1}<td class=\"figure\">{2}"
                   "<td>{3}\n",
                   point.devices == devices ? " class=\"given\"" : "",
                   point.devices, formatSeconds(point.stepSeconds),
                   showLayout(point.layout));
  out << "</table>\n";
}

std::string reportAsHtml(const Choice &choice, ModuleOp module,
                         const cluster::Cluster &cluster, StringRef modelName) {
  const Simulation &best = choice.best;
  bool trains = graph::isTraining(module);
  std::string text;
  llvm::raw_string_ostream out(text);
  out << kHead
      << formatv("<title>Raddle's plan for {0}</title>\n<h1>{0}</h1>\n"
                 "<p>{1} on {2}{3}, as simulated by Raddle.</p>\n"
                 "<p>Layout: {4}</p>\n",
                 escapeHtml(modelName), trains ? "Training" : "Inference",
                 escapeHtml(cluster.str()),
                 cluster.isNominal ? " (nominal devices)" : "",
                 showLayout(best.layout));
  if (!best.shares.empty())
    out << "<p>Shares: " << describeShares(best.shares) << "</p>\n";
  if (std::string sizes = describeExampleSizes(module); !sizes.empty())
    out << "<p>Example sizes: " << escapeHtml(sizes) << "</p>\n";
  writeFigures(out, best, cluster, trains ? "step" : "run");

  out << "<h2>Timeline</h2>\n";
  drawTimeline(out, best);
  out << "<h2>Memory</h2>\n";
  drawMemory(out, best, cluster);
  out << "<h2>Time breakdown</h2>\n";
  drawBreakdown(out, best);
  if (trains)
    GoodputReport(best, cluster).writeHtml(out);
  if (choice.frontier.size() > 1) {
    out << "<h2>Time against energy</h2>\n<p class=\"note\">The least energy "
           "for each time, against that of the fastest, "
           "with a clock for each stage. It is an estimate. The dot is the "
           "choice.</p>\n";
    drawFrontier(out, choice.frontier, best);
    if (std::string clocks = describeClocks(best); !clocks.empty())
      out << "<p>Clocks: " << clocks << "</p>\n";
  }
  if (!choice.runnersUp.empty())
    writeRanking(out, choice);
  writeScaling(out, choice.scaling, cluster.countDevices());
  return text + "</html>\n";
}

} // namespace raddle
