// Chooses the layouts on which training goes on after devices are lost.

#ifndef RADDLE_PASSES_SEARCH_SMALLERLAYOUTS_H
#define RADDLE_PASSES_SEARCH_SMALLERLAYOUTS_H

#include "passes/search/SearchRequest.h"

namespace raddle {

struct SmallerLayout {
  /// For its devices, with those of the user's pins that hold on them.
  SearchRequest request;
  /// What the search finds for `request`.
  simulate::Simulation best;
};
/// The most devices first.
using SmallerLayouts = std::vector<SmallerLayout>;

/// The best layout for a request, or the nearest miss if none fits. Nothing if
/// the model cannot be laid out so.
using Preview =
    function_ref<std::optional<simulate::Simulation>(const SearchRequest &)>;

/// For the rungs of `simulate::deviceLadder`. A remark names each rung that is
/// left out, and each pin that is let go. Fails if `minDevices` has no layout.
FailureOr<SmallerLayouts> chooseSmallerLayouts(Location location,
                                               const SearchRequest &request,
                                               int64_t minDevices,
                                               Preview preview);

/// "1 device", "2 devices"
std::string describeDevices(int64_t count);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_SMALLERLAYOUTS_H
