// The simulator's timeline, in words and as a trace.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_PLANTRACE_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_PLANTRACE_H

#include "passes/simulate/Simulation.h"
#include "runtime/cluster/Trace.h"

namespace raddle {

/// By `Span::Kind`.
constexpr const char *kSpanNames[] = {"prepare", "forward", "backward",
                                      "reduce", "update"};

inline bool isPass(const simulate::Span &span) {
  return span.kind == simulate::Span::Forward ||
         span.kind == simulate::Span::Backward;
}

/// "forward 3", "backward 3, chunk 5" or "update".
std::string nameSpan(const simulate::Span &span,
                     const simulate::Layout &layout);

/// The first rank of each stage stands for the others.
cluster::Trace traceOf(const simulate::Simulation &simulation);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_PLANTRACE_H
