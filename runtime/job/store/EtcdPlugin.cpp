// Loads the etcd plug-in on first use.

#include "runtime/job/store/EtcdPlugin.h"

#include "runtime/job/Siblings.h"

namespace raddle::runtime {

static Result<const EtcdPlugin *> loadPlugin() {
  Result<const void *> loaded =
      loadSiblingPlugin(EtcdPlugin::kLibrary, EtcdPlugin::kSymbol);
  if (!loaded.ok())
    return loaded.error().within(
        "a job on many hosts needs libcurl and OpenSSL");
  return static_cast<const EtcdPlugin *>(*loaded);
}

Result<std::unique_ptr<Store>> createEtcdStore(const EtcdOptions &options) {
  RADDLE_ASSIGN(const EtcdPlugin *plugin, loadPlugin());
  return plugin->createStore(options);
}

Result<std::string> signWithToken(const std::string &token,
                                  const std::string &message) {
  RADDLE_ASSIGN(const EtcdPlugin *plugin, loadPlugin());
  return plugin->sign(token, message);
}

} // namespace raddle::runtime
