// Compiles the smaller layouts that `--min-devices` asks for.

#include "tools/raddle-translate/FewerDevices.h"

#include "passes/search/SearchLayout.h"
#include "tools/raddle-translate/Diagnostics.h"

namespace raddle {

LogicalResult compileForFewerDevices(ModuleOp unsplit, PipelineOptions options,
                                     int64_t minDevices, TimingScope &timing,
                                     SmallVectorImpl<ModuleOp> &programs) {
  showProgress("searching for smaller layouts");
  TimingScope searching = timing.nest("smaller layouts");
  FailureOr<SmallerLayouts> layouts =
      searchSmallerLayouts(unsplit, options.search, minDevices);
  searching.stop();
  if (failed(layouts))
    return failure();

  ArrayRef<Phase> remaining = phases().drop_until(
      [](const Phase &phase) { return phase.name == "search"; });
  for (const SmallerLayout &layout : *layouts) {
    options.search = layout.request;
    std::string devices = describeDevices(layout.request.parallel.devices);
    ModuleOp program = programs.emplace_back(unsplit.clone());
    for (const Phase &phase : remaining) {
      showProgress(phase.name + ", for " + devices);
      if (failed(runPhase(phase, program, options, timing)))
        return emitError(unsplit.getLoc())
               << "cannot compile the layout for " << devices << " ("
               << describe(layout.best.layout)
               << ") that --min-devices asks for";
    }
  }
  return success();
}

} // namespace raddle
