// Stores the plug-ins that a program calls.

#ifndef RADDLE_PASSES_EMIT_PLUGINS_H
#define RADDLE_PASSES_EMIT_PLUGINS_H

#include "runtime/format/PlanWriter.h"

#include <map>

namespace raddle::emit {

/// The path of the library that holds each custom operator.
using PluginPaths = std::map<std::string, std::string>;

/// Gives each of the manifest's operators its plug-in. A library that `earlier`
/// has stored is not stored again.
Status appendPlugins(const PluginPaths &paths, const format::Manifest &earlier,
                     format::PlanWriter &writer, format::Manifest &manifest);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_PLUGINS_H
