// Places everything in percentages, so that charts stretch and text does not.

#include "tools/raddle-translate/PlanCharts.h"

#include "passes/simulate/Explanations.h"
#include "tools/raddle-translate/PlanReport.h"
#include "tools/raddle-translate/PlanTrace.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace raddle {

using namespace simulate;
using llvm::formatv;

namespace {

/// A row of more spans than this is drawn in groups.
constexpr size_t kMaxSpansInRow = 100, kLeastGroups = 8;
/// The spans of a row that a closer look takes in.
constexpr size_t kCloseSpans = 56;
/// These are shares of a row's width.
constexpr double kLeastLabelledWidth = 0.016, kLeastVisibleGap = 0.004;

struct Window {
  double startSeconds, endSeconds;

  double seconds() const { return endSeconds - startSeconds; }
  double placeOf(double time) const {
    return std::clamp((time - startSeconds) / seconds(), 0.0, 1.0);
  }
};

std::string percent(double share) {
  return formatv("{0:F2}%", std::isfinite(share) ? 100 * share : 0);
}

/// A row for each stage, which `drawCells` fills with a chart and a note.
void drawStageRows(raw_ostream &out, ArrayRef<Stage> stages, auto drawCells) {
  for (auto [index, stage] : llvm::enumerate(stages)) {
    out << formatv("<span title=\"{0} layers on {1}\">{2}</span>", stage.layers,
                   escapeHtml(stage.device),
                   stages.size() == 1 ? "device" : joinText("stage ", index));
    drawCells(stage);
    out << '\n';
  }
}

void openRows(raw_ostream &out, ArrayRef<Stage> stages, StringRef kind) {
  out << formatv("<div class=\"rows {0} {1}\">\n", kind,
                 stages.size() > 8 ? "many" : "few");
}

void drawKey(raw_ostream &out, StringRef name, StringRef value = "") {
  out << formatv("<li><i class=\"{0}\"></i>{0} <b>{1}</b></li>", name, value);
}

void drawSpan(raw_ostream &out, const Span &span, const Layout &layout,
              Window window) {
  double left = window.placeOf(span.startSeconds);
  double width = window.placeOf(span.endSeconds) - left;
  bool isOddChunk = isPass(span) && span.chunk / layout.pp % 2 == 1;
  out << formatv("<rect class=\"{0}{1}{2}\" x=\"{3}\" width=\"{4}\" "
                 "height=\"100%\"><title>{5}: {6}</title></rect>",
                 kSpanNames[span.kind], isOddChunk ? " odd" : "",
                 width > kLeastVisibleGap ? " edged" : "", percent(left),
                 percent(width), nameSpan(span, layout),
                 formatSeconds(span.endSeconds - span.startSeconds));
  std::string label = std::to_string(span.microbatch);
  if (isPass(span) && layout.microbatches > 1 &&
      width > kLeastLabelledWidth * std::max(double(label.size()), 1.2) / 2)
    out << formatv("<text x=\"{0}\" y=\"50%\">{1}</text>",
                   percent(left + width / 2), label);
}

/// A column over the passes, filled to the share of its time that each kind of
/// them takes.
void drawGroup(raw_ostream &out, ArrayRef<Span> passes, double endSeconds,
               Window window) {
  double startSeconds = passes.front().startSeconds, top = 1;
  for (Span::Kind kind : {Span::Backward, Span::Forward}) {
    double height = 0;
    for (const Span &pass : passes)
      if (pass.kind == kind)
        height +=
            (pass.endSeconds - pass.startSeconds) / (endSeconds - startSeconds);
    double left = window.placeOf(startSeconds);
    // Columns overlap a little, so that rounding leaves no seam.
    if (height > 0)
      out << formatv("<rect class=\"{0}\" x=\"{1}\" width=\"{2}\" y=\"{3}\" "
                     "height=\"{4}\"/>",
                     kSpanNames[kind], percent(left),
                     percent(window.placeOf(endSeconds) - left + 2e-4),
                     percent(top -= height), percent(height));
  }
}

void drawSpans(raw_ostream &out, ArrayRef<Span> spans, const Layout &layout,
               Window window) {
  spans = spans
              .drop_while([&](const Span &span) {
                return span.endSeconds <= window.startSeconds;
              })
              .take_while([&](const Span &span) {
                return span.startSeconds < window.endSeconds;
              });
  // Groups look alike if each takes whole periods of the steady state.
  size_t period = 2 * (layout.interleave > 1 ? layout.chunks() : 1);
  size_t groupSize =
      llvm::alignTo(llvm::divideCeil(2 * spans.size(), kMaxSpansInRow),
                    spans.size() < kLeastGroups * period ? 2 : period);
  auto adjoins = [&](size_t next) {
    return next < spans.size() && isPass(spans[next]) &&
           spans[next].startSeconds - spans[next - 1].endSeconds <
               kLeastVisibleGap * window.seconds();
  };
  for (size_t first = 0, next = 1; first < spans.size(); first = next++) {
    if (spans.size() <= kMaxSpansInRow || !isPass(spans[first])) {
      drawSpan(out, spans[first], layout, window);
      continue;
    }
    while (next - first < groupSize && adjoins(next))
      ++next;
    drawGroup(out, spans.slice(first, next - first),
              adjoins(next) ? spans[next].startSeconds
                            : spans[next - 1].endSeconds,
              window);
  }
}

void drawWindow(raw_ostream &out, const Simulation &step, Window window) {
  openRows(out, step.stages, "timeline");
  drawStageRows(out, step.stages, [&](const Stage &stage) {
    out << "<svg>";
    drawSpans(out, stage.timeline, step.layout, window);
    out << "</svg>";
  });
  out << "<span></span><div class=\"axis\">";
  for (double place : {0.0, 0.5, 1.0}) {
    double seconds = window.startSeconds + place * window.seconds();
    out << "<span>" << (seconds > 0 ? formatSeconds(seconds) : "0")
        << "</span>";
  }
  out << "</div></div>\n";
}

template <typename Parts>
void drawParts(raw_ostream &out, const Parts &parts, const auto &kinds,
               double scale, std::string (*format)(double)) {
  for (auto [name, part] : kinds)
    if (parts.*part > 0)
      out << formatv(
          "<i class=\"{0}\" style=\"width:{1}\" title=\"{0}: {2}\"></i>", name,
          percent(parts.*part / scale), format(parts.*part));
}

} // namespace

std::string escapeHtml(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(llvm::json::isUTF8(text) ? text.str()
                                                  : llvm::json::fixUTF8(text),
                         stream);
  return escaped;
}

void drawTimeline(raw_ostream &out, const Simulation &step) {
  out << "<ul class=\"keys\">";
  for (auto [kind, name] : llvm::enumerate(kSpanNames))
    if (llvm::any_of(step.stages, [kind = kind](const Stage &stage) {
          return llvm::is_contained(
              llvm::map_range(stage.timeline,
                              [](const Span &span) { return span.kind; }),
              kind);
        }))
      drawKey(out, name);
  if (step.stages.size() > 1)
    drawKey(out, "idle");
  out << "</ul>\n";
  if (step.layout.microbatches > 1)
    out << "<p class=\"note\">Numbers, where they fit, are microbatches."
        << (step.layout.interleave > 1
                ? " Every other chunk of a stage is paler."
                : "")
        << "</p>\n";
  drawWindow(out, step, {0, step.stepSeconds});

  Window start{0, step.stepSeconds}, end = start;
  for (const Stage &stage : step.stages) {
    ArrayRef<Span> spans = stage.timeline;
    if (spans.size() <= kMaxSpansInRow)
      return;
    start.endSeconds =
        std::min(start.endSeconds, spans[kCloseSpans].startSeconds);
    end.startSeconds = std::max(end.startSeconds,
                                spans.take_back(kCloseSpans)[0].startSeconds);
  }
  out << "<p class=\"note\">There are too many passes to draw singly, so "
         "height "
         "shows the share of the time that each kind takes.</p>\n"
         "<h3>The start, closer</h3>\n";
  drawWindow(out, step, start);
  out << "<h3>The end, closer</h3>\n";
  drawWindow(out, step, end);
}

void drawMemory(raw_ostream &out, const Simulation &step,
                const cluster::Cluster &cluster) {
  // A stage's own figure is lifted if the search was to ignore memory.
  auto limitOf = [&](const Stage &stage) {
    double bytes = 0;
    for (const cluster::NodeType &nodes : cluster.nodeTypes)
      if (nodes.device.name == stage.device)
        bytes = std::max(bytes, nodes.device.memoryBytes);
    return std::min(bytes, stage.capacityBytes);
  };
  double mostUsed = peakBytesOf(step), mostHeld = 0;
  for (const Stage &stage : step.stages)
    mostHeld = std::max(mostHeld, limitOf(stage));
  // Beside a limit that is far off, the parts could not be told apart.
  bool showsLimit = mostHeld < 5 * mostUsed;
  double scale = showsLimit ? 1.02 * std::max(mostUsed, mostHeld) : mostUsed;

  out << "<ul class=\"keys\">";
  for (auto [name, part] : kMemoryParts)
    if (double bytes = step.fullestStage().memory.*part; bytes > 0)
      drawKey(out, name, formatBytes(bytes));
  if (showsLimit)
    drawKey(out, "limit");
  out << "</ul>\n";
  openRows(out, step.stages, "noted");
  drawStageRows(out, step.stages, [&](const Stage &stage) {
    out << "<div class=\"bar\">";
    drawParts(out, stage.memory, kMemoryParts, scale, formatBytes);
    if (limitOf(stage) <= scale)
      out << formatv("<i class=\"limit\" style=\"left:{0}\"></i>",
                     percent(limitOf(stage) / scale));
    out << "</div><span>" << formatBytes(stage.memory.total()) << " / "
        << formatBytes(limitOf(stage)) << "</span>";
  });
  out << "</div>\n<p class=\"note\">The peak of one device."
      << (step.stages.size() > 1 ? " The key's figures are the fullest one's."
                                 : "")
      << (showsLimit ? "" : " The limit is far beyond the chart.") << "</p>\n";
}

void drawTimeBar(raw_ostream &out, const Breakdown &seconds,
                 double scaleSeconds) {
  out << "<div class=\"bar\">";
  drawParts(out, seconds, kTimeParts, scaleSeconds, formatSeconds);
  out << "</div>";
}

void drawBreakdown(raw_ostream &out, const Simulation &step) {
  out << "<ul class=\"keys\">";
  for (auto [name, part] : kTimeParts)
    if (double seconds = step.seconds.*part; seconds > 0)
      drawKey(out, name,
              formatv("{0} ({1:P1})", formatSeconds(seconds),
                      seconds / step.stepSeconds)
                  .str());
  out << "</ul>\n";
  openRows(out, step.stages, "noted");
  drawStageRows(out, step.stages, [&](const Stage &stage) {
    drawTimeBar(out, stage.seconds, step.stepSeconds);
    out << formatv("<span>{0} layer{1} on {2}</span>", stage.layers,
                   stage.layers == 1 ? "" : "s", escapeHtml(stage.device));
  });
  out << "</div>\n<p class=\"note\">Communication counts only where computing "
         "does not hide it."
      << (step.stages.size() > 1
              ? " The key's figures are the mean over the stages."
              : "")
      << "</p>\n";
}

void drawScaling(raw_ostream &out, ArrayRef<ScalingPoint> points,
                 int64_t devices) {
  double top = 1;
  for (const ScalingPoint &point : points)
    top = std::max(top, point.efficiency);
  double span = std::log2(double(points.back().devices) / points[0].devices);
  auto xOf = [&](const ScalingPoint &point) {
    double place = std::log2(double(point.devices) / points[0].devices) / span;
    return percent(0.17 + 0.76 * place);
  };
  auto yOf = [&](double efficiency) {
    return percent(0.8 - 0.68 * efficiency / top);
  };

  out << "<svg class=\"curve\" role=\"img\" aria-label=\"Efficiency against "
         "the number of devices\">\n";
  for (double level : {0.0, 0.5, 1.0})
    out << formatv("<line class=\"grid\" x1=\"40\" x2=\"100%\" y1=\"{0}\" "
                   "y2=\"{0}\"/><text class=\"level\" x=\"34\" y=\"{0}\">{1:P0}"
                   "</text>\n",
                   yOf(level), level);
  for (auto [from, to] : llvm::zip(points, points.drop_front()))
    out << formatv("<line x1=\"{0}\" y1=\"{1}\" x2=\"{2}\" y2=\"{3}\"/>\n",
                   xOf(from), yOf(from.efficiency), xOf(to),
                   yOf(to.efficiency));
  for (const ScalingPoint &point : points)
    out << formatv("<circle cx=\"{0}\" cy=\"{1}\" r=\"5\"{2}/><text x=\"{0}\" "
                   "y=\"{1}\" dy=\"-16\">{3:P0}</text><text x=\"{0}\" "
                   "y=\"87%\">{4}</text>\n",
                   xOf(point), yOf(point.efficiency),
                   point.devices == devices ? " class=\"given\"" : "",
                   point.efficiency, point.devices);
  out << "<text x=\"55%\" y=\"96%\">devices</text></svg>\n";
}

void drawFrontier(raw_ostream &out, ArrayRef<EnergyPoint> points,
                  const Simulation &chosen) {
  const EnergyPoint &fastest = points.front();
  double longest = std::max(points.back().stepSeconds, chosen.stepSeconds) /
                   fastest.stepSeconds;
  double least = points.back().stepJoules / fastest.stepJoules,
         most = std::max(chosen.stepJoules / fastest.stepJoules, 1.0);
  auto xOf = [&](double seconds) {
    return percent(0.17 +
                   0.76 * (seconds / fastest.stepSeconds - 1) / (longest - 1));
  };
  auto yOf = [&](double joules) {
    return percent(0.76 - 0.6 * (joules / fastest.stepJoules - least) /
                              (most - least));
  };

  out << "<svg class=\"curve\" role=\"img\" aria-label=\"Energy against "
         "time\">\n";
  for (double part : {0.0, 0.5, 1.0}) {
    double level = std::lerp(least, most, part),
           seconds = fastest.stepSeconds * std::lerp(1, longest, part);
    out << formatv(
        "<line class=\"grid\" x1=\"40\" x2=\"100%\" y1=\"{0}\" "
        "y2=\"{0}\"/><text class=\"level\" x=\"34\" "
        "y=\"{0}\">{1:P0}</text><text x=\"{2}\" y=\"87%\">{3}</text>\n",
        yOf(level * fastest.stepJoules), level, xOf(seconds),
        formatSeconds(seconds));
  }
  for (auto [from, to] : llvm::zip(points, points.drop_front()))
    out << formatv("<line x1=\"{0}\" y1=\"{1}\" x2=\"{2}\" y2=\"{3}\"/>\n",
                   xOf(from.stepSeconds), yOf(from.stepJoules),
                   xOf(to.stepSeconds), yOf(to.stepJoules));
  out << formatv("<circle cx=\"{0}\" cy=\"{1}\" r=\"5\" class=\"given\"/><text "
                 "x=\"{0}\" y=\"{1}\" dy=\"-16\">{2}</text>\n",
                 xOf(chosen.stepSeconds), yOf(chosen.stepJoules),
                 formatJoules(chosen.stepJoules))
      << "<text x=\"55%\" y=\"96%\">time</text></svg>\n";
}

} // namespace raddle
