// Copies shared libraries into a plan.

#include "passes/emit/Plugins.h"

#include "runtime/format/Mapping.h"

#include <filesystem>

namespace raddle::emit {

Status appendPlugins(const PluginPaths &paths, const format::Manifest &earlier,
                     format::PlanWriter &writer, format::Manifest &manifest) {
  std::map<std::string, uint32_t> blobs, indices;
  for (const format::CustomOperator &custom : earlier.operators())
    blobs[paths.at(custom.name())] =
        earlier.plugins(int(custom.plugin())).blob();

  for (format::CustomOperator &custom : *manifest.mutable_operators()) {
    auto found = paths.find(custom.name());
    if (found == paths.end())
      return Error(Code::InvalidArgument, "no plug-in has the operator ",
                   custom.name(), "; name its library with --plugin");
    const std::string &path = found->second;
    auto [index, isNew] = indices.emplace(path, manifest.plugins_size());
    custom.set_plugin(index->second);
    if (!isNew)
      continue;
    if (!blobs.contains(path)) {
      RADDLE_ASSIGN(format::Mapping library, format::Mapping::ofFile(path));
      RADDLE_ASSIGN(blobs[path], writer.appendBlob(library.bytes()));
    }
    format::Plugin &plugin = *manifest.add_plugins();
    plugin.set_name(std::filesystem::path(path).filename());
    plugin.set_blob(blobs[path]);
  }
  return {};
}

} // namespace raddle::emit
