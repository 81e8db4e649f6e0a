// What libraddle-etcd.so offers to the runtime that loads it.

#ifndef RADDLE_RUNTIME_JOB_STORE_ETCDPLUGIN_H
#define RADDLE_RUNTIME_JOB_STORE_ETCDPLUGIN_H

#include "runtime/job/store/Store.h"

namespace raddle::runtime {

struct EtcdPlugin {
  static constexpr const char *kLibrary = "libraddle-etcd.so";
  static constexpr const char *kSymbol = "raddleEtcdPlugin";

  /// C++ types cross this boundary, so both sides must be of one version.
  const char *version;
  decltype(&createEtcdStore) createStore;
  decltype(&signWithToken) sign;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_STORE_ETCDPLUGIN_H
