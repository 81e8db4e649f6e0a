// The charts of `raddle plan --report`, as HTML and SVG that need no script.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_PLANCHARTS_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_PLANCHARTS_H

#include "passes/simulate/Simulation.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/raw_ostream.h"

namespace raddle {

/// Any bytes, as text for an element or for an attribute in quotes.
std::string escapeHtml(llvm::StringRef text);

void drawTimeline(llvm::raw_ostream &out, const simulate::Simulation &step);
void drawMemory(llvm::raw_ostream &out, const simulate::Simulation &step,
                const cluster::Cluster &cluster);
void drawBreakdown(llvm::raw_ostream &out, const simulate::Simulation &step);
/// One bar, whose full width stands for `scaleSeconds`.
void drawTimeBar(llvm::raw_ostream &out, const simulate::Breakdown &seconds,
                 double scaleSeconds);
/// There must be two points or more. The one of `devices` is marked.
void drawScaling(llvm::raw_ostream &out,
                 llvm::ArrayRef<simulate::ScalingPoint> points,
                 int64_t devices);
/// There must be two points or more. `chosen` is marked.
void drawFrontier(llvm::raw_ostream &out,
                  llvm::ArrayRef<simulate::EnergyPoint> points,
                  const simulate::Simulation &chosen);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_PLANCHARTS_H
