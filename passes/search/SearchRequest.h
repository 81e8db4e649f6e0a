// Everything that the search is told, apart from the model.

#ifndef RADDLE_PASSES_SEARCH_SEARCHREQUEST_H
#define RADDLE_PASSES_SEARCH_SEARCHREQUEST_H

#include "passes/search/ParallelOptions.h"
#include "passes/simulate/Search.h"

namespace raddle {

struct SearchRequest {
  ParallelOptions parallel;
  /// It has `parallel.devices` devices.
  cluster::Cluster cluster;
  /// "sgd" or "adamw", for a model in training, or else empty.
  std::string optimizer;
  bool usesFp8 = false;
  /// Ranks layouts by time alone, however much memory they need.
  bool ignoresMemory = false;
  bool tracesScaling = false, tracesEnergy = false;
  simulate::Goal goal;
};

/// Reads the values of `--devices`, `--parallel` and `--cluster`. Without the
/// last, the devices are nominal ones for `target`. Fails with a
/// `ParallelOptionsError`.
llvm::Expected<SearchRequest> parseSearchRequest(std::optional<int64_t> devices,
                                                 StringRef parallel,
                                                 StringRef machines,
                                                 StringRef target);

simulate::Pins pinsOf(const ParallelOptions &options);
/// Pins every key that `layout` does not leave off.
ParallelOptions settingsOf(const simulate::Layout &layout);
/// "dp=2,zero=1", or "one device".
std::string describe(const simulate::Layout &layout);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_SEARCHREQUEST_H
