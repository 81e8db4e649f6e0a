// The simulator's timeline, in words and as a trace.

#include "tools/raddle-translate/PlanTrace.h"

namespace raddle {

using simulate::Span;

std::string nameSpan(const Span &span, const simulate::Layout &layout) {
  std::string name = kSpanNames[span.kind];
  if (isPass(span) && layout.microbatches > 1)
    name += joinText(' ', span.microbatch);
  if (isPass(span) && layout.interleave > 1)
    name += joinText(", chunk ", span.chunk);
  return name;
}

cluster::Trace traceOf(const simulate::Simulation &simulation) {
  const simulate::Layout &layout = simulation.layout;
  auto ranks = int(layout.dp * layout.cp * layout.tp);
  cluster::Trace trace;
  for (int index = 0; const simulate::Stage &stage : simulation.stages) {
    int rank = index * ranks;
    trace.rankNames[rank] = joinText(
        "stage ", index++, ": ",
        ranks == 1 ? joinText("rank ", rank)
                   : joinText("ranks ", rank, " to ", rank + ranks - 1),
        " (", stage.device, ", simulated)");
    for (const Span &span : stage.timeline) {
      bool communicates = span.kind == Span::Reduce;
      trace.spans.push_back(
          {.name = nameSpan(span, layout),
           .category = communicates ? "collective" : "call",
           .rank = rank,
           .row = communicates ? cluster::Trace::Row::Communication
                               : cluster::Trace::Row::Compute,
           .startSeconds = span.startSeconds,
           .durationSeconds = span.endSeconds - span.startSeconds,
           .microbatch = isPass(span) ? std::optional(int(span.microbatch))
                                      : std::nullopt});
    }
  }
  return trace;
}

} // namespace raddle
