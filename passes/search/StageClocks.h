// How the clocks that the search chose reach the plan.

#ifndef RADDLE_PASSES_SEARCH_STAGECLOCKS_H
#define RADDLE_PASSES_SEARCH_STAGECLOCKS_H

namespace raddle {

/// On the module: for each stage, a share of the highest clock.
constexpr const char *kClocksAttr = "dist.clocks";

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_STAGECLOCKS_H
