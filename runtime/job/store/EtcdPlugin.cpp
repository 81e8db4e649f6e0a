// Loads the etcd plug-in on first use.

#include "runtime/job/store/EtcdPlugin.h"

#include "runtime/job/Process.h"

#include <dlfcn.h>

namespace raddle::runtime {

/// The library is never closed, so loading it again is a look-up.
static Result<const EtcdPlugin *> loadPlugin() {
  RADDLE_ASSIGN(std::string path, findSiblingLibrary(EtcdPlugin::kLibrary));
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return Error(Code::Unsupported, "cannot load ", path, " (", dlerror(),
                 "); a job on many hosts needs libcurl and OpenSSL");
  const auto *plugin =
      static_cast<const EtcdPlugin *>(dlsym(handle, EtcdPlugin::kSymbol));
  if (!plugin || std::string_view(plugin->version) != RADDLE_VERSION)
    return Error(Code::Unsupported, path, " is not from Raddle ",
                 RADDLE_VERSION, "; install the two together");
  return plugin;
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
