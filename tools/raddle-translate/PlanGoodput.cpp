// Shows the availability model's answer as text, as JSON and as a curve.

#include "tools/raddle-translate/PlanGoodput.h"

#include "passes/simulate/Explanations.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle {

using llvm::formatv;

constexpr llvm::StringLiteral kUnknownRate =
    "taken as 100%, with no faults and no saves: a device's failure_rate is "
    "not known";
constexpr llvm::StringLiteral kLevelNames[] = {"rebuild", "replica", "snapshot",
                                               "checkpoint"};

static std::string formatDuration(double seconds) {
  constexpr std::pair<const char *, double> kUnits[] = {
      {"days", 86400}, {"h", 3600}, {"min", 60}};
  for (auto [name, unit] : kUnits)
    if (seconds >= 2 * unit)
      return formatv("{0:F1} {1}", seconds / unit, name);
  return simulate::formatSeconds(seconds);
}

GoodputReport::GoodputReport(const simulate::Simulation &step,
                             const cluster::Cluster &cluster)
    : model(simulate::priceFaults(step, cluster)) {
  if (!model)
    return;
  precautions = cluster::recommendPrecautions(*model);
  goodput = cluster::goodputOf(*model, precautions);
}

std::vector<std::pair<llvm::StringRef, std::string>>
GoodputReport::listAdvice() const {
  auto every = [&](int64_t steps, double seconds) -> std::string {
    if (steps == 0)
      return "none";
    return formatv("every {0} ({1}), pausing for {2}",
                   steps == 1 ? "step" : joinText(steps, " steps"),
                   formatDuration(double(steps) * model->stepSeconds),
                   formatDuration(seconds));
  };
  return {
      {"checkpoints",
       every(precautions.checkpointSteps, model->checkpointSeconds)},
      {"snapshots", every(precautions.snapshotSteps, model->snapshotSeconds)},
      {"spares", joinText(precautions.spares, ", if a repair takes ",
                          formatDuration(model->repairSeconds))}};
}

void GoodputReport::print(llvm::raw_ostream &out) const {
  out << "Goodput   ";
  if (!model) {
    out << kUnknownRate << '\n';
    return;
  }
  out << formatv("{0:P2}, with a fault every {1} and these precautions\n",
                 goodput, formatDuration(1 / model->faultsPerSecond));
  for (const auto &[name, advice] : listAdvice())
    out << formatv("  {0,-14}{1}\n", name, advice);
}

void GoodputReport::writeJson(llvm::json::OStream &out) const {
  out.attribute("goodput", goodput);
  if (!model) {
    out.attribute("availability", nullptr);
    return;
  }
  out.attributeObject("availability", [&] {
    out.attribute("checkpoint_every", precautions.checkpointSteps);
    out.attribute("snapshot_every", precautions.snapshotSteps);
    out.attribute("spares", precautions.spares);
    out.attribute("seconds_between_faults", 1 / model->faultsPerSecond);
    out.attribute("repair_seconds", model->repairSeconds);
    out.attribute("snapshot_seconds", model->snapshotSeconds);
    out.attribute("checkpoint_seconds", model->checkpointSeconds);
    out.attribute("write_seconds", model->writeSeconds);
    out.attributeObject("levels", [&] {
      for (auto [name, level] : llvm::zip_equal(kLevelNames, model->levels))
        if (level.share > 0)
          out.attribute(name, llvm::json::Object{{"share", level.share},
                                                 {"seconds", level.seconds}});
    });
  });
}

void GoodputReport::writeHtml(llvm::raw_ostream &out) const {
  out << "<h2>Goodput</h2>\n";
  if (!model) {
    out << "<p>It is " << kUnknownRate << ".</p>\n";
    return;
  }
  out << "<p class=\"note\">The share of the time that goes into steps that "
         "are kept, as modelled with the precautions below. The dot is the "
         "recommended interval.</p>\n";
  drawCurve(out);
  out << "<table>\n";
  for (const auto &[name, advice] : listAdvice())
    out << "<tr><td>" << name << "<td>" << advice << '\n';
  out << "</table>\n";
}

void GoodputReport::drawCurve(llvm::raw_ostream &out) const {
  std::vector<cluster::GoodputPoint> points =
      cluster::sweepCheckpoints(*model, precautions);
  // The axis starts at the highest of these that is below the whole curve.
  double least =
      std::ranges::min(points, {}, &cluster::GoodputPoint::goodput).goodput;
  double floor = 0;
  for (double level : {0.5, 0.8, 0.9, 0.96, 0.98})
    if (level <= least)
      floor = level;
  auto first = double(points.front().checkpointSteps);
  double span = std::log(double(points.back().checkpointSteps) / first);
  auto xOf = [&](double steps) {
    return formatv("{0:P2}", 0.17 + 0.73 * std::log(steps / first) / span)
        .str();
  };
  auto yOf = [&](double share) {
    return formatv("{0:P2}", 0.8 - 0.68 * (share - floor) / (1 - floor)).str();
  };

  out << "<svg class=\"curve\" role=\"img\" aria-label=\"Goodput against the "
         "time between checkpoints\">\n";
  for (double place : {0.0, 0.5, 1.0}) {
    double level = floor + place * (1 - floor);
    double steps = first * std::exp(place * span);
    out << formatv("<line class=\"grid\" x1=\"40\" x2=\"100%\" y1=\"{0}\" "
                   "y2=\"{0}\"/><text class=\"level\" x=\"34\" y=\"{0}\">{1:P0}"
                   "</text><text x=\"{2}\" y=\"87%\">{3}</text>\n",
                   yOf(level), level, xOf(steps),
                   formatDuration(steps * model->stepSeconds));
  }
  for (auto [from, to] : llvm::zip(points, llvm::drop_begin(points)))
    out << formatv("<line x1=\"{0}\" y1=\"{1}\" x2=\"{2}\" y2=\"{3}\"/>\n",
                   xOf(double(from.checkpointSteps)), yOf(from.goodput),
                   xOf(double(to.checkpointSteps)), yOf(to.goodput));
  out << formatv("<circle class=\"given\" cx=\"{0}\" cy=\"{1}\" r=\"5\"/><text "
                 "x=\"{0}\" y=\"{1}\" dy=\"-16\">{2:P2}</text>\n<text "
                 "x=\"55%\" y=\"96%\">time between checkpoints</text></svg>\n",
                 xOf(double(precautions.checkpointSteps)), yOf(goodput),
                 goodput);
}

} // namespace raddle
