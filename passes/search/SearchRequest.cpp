// Everything that the search is told, apart from the model.

#include "passes/search/SearchRequest.h"

#include "runtime/cluster/ClusterFile.h"

namespace raddle {

using simulate::Layout;

constexpr std::pair<StringLiteral, int64_t Layout::*> kFields[] = {
    {"dp", &Layout::dp},
    {"tp", &Layout::tp},
    {"pp", &Layout::pp},
    {"cp", &Layout::cp},
    {"ep", &Layout::ep},
    {"sp", &Layout::sp},
    {"zero", &Layout::zero},
    {"microbatches", &Layout::microbatches},
    {"interleave", &Layout::interleave},
    {"recompute", &Layout::recompute}};

llvm::Expected<SearchRequest> parseSearchRequest(std::optional<int64_t> devices,
                                                 StringRef parallel,
                                                 StringRef machines,
                                                 StringRef target) {
  SearchRequest request;
  if (!machines.empty()) {
    bool isFile = cluster::namesClusterFile(machines);
    Result<cluster::Cluster> described =
        isFile ? cluster::readClusterFile(machines.str())
               : cluster::parseCluster(machines);
    if (!described.ok())
      return llvm::make_error<ParallelOptionsError>(
          !isFile, (isFile ? "" : "--cluster: ") + described.error().message());
    request.cluster = *described;
    devices = described->countDevices();
  }
  if (auto error =
          parseParallelOptions(devices, parallel).moveInto(request.parallel))
    return error;
  if (machines.empty())
    request.cluster = cluster::nominalCluster(target, request.parallel.devices);
  return request;
}

simulate::Pins pinsOf(const ParallelOptions &options) {
  simulate::Pins pins;
  for (auto [key, field] : kFields)
    pins.*field = options.pinned(key).value_or(simulate::Pins::kFree);
  return pins;
}

ParallelOptions settingsOf(const Layout &layout) {
  ParallelOptions settings;
  settings.devices = layout.dp * layout.tp * layout.pp * layout.cp;
  for (auto [key, field] : kFields)
    if (layout.*field != Layout().*field)
      settings.pins[key] = layout.*field;
  return settings;
}

std::string describe(const Layout &layout) {
  return layout == Layout() ? "one device" : settingsOf(layout).pinsAsText();
}

} // namespace raddle
