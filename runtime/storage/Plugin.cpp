// Loads the Arrow plug-in on first use.

#include "runtime/storage/Plugin.h"

#include "runtime/job/Siblings.h"

namespace raddle::storage {

Result<const ArrowPlugin *> loadArrowPlugin(std::string_view purpose) {
  static const Result<const void *> loaded =
      runtime::loadSiblingPlugin(ArrowPlugin::kLibrary, ArrowPlugin::kSymbol);
  if (!loaded.ok())
    return loaded.error().within(purpose, " needs Apache Arrow");
  return static_cast<const ArrowPlugin *>(*loaded);
}

} // namespace raddle::storage
