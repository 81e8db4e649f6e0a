// The store of a job on many hosts.

#ifndef RADDLE_RUNTIME_JOB_STORE_ETCD_ETCDSTORE_H
#define RADDLE_RUNTIME_JOB_STORE_ETCD_ETCDSTORE_H

#include "runtime/job/store/Store.h"

namespace raddle::runtime::etcd {

/// Checks the options, and contacts nothing.
Result<std::unique_ptr<Store>> createStore(const EtcdOptions &options);

} // namespace raddle::runtime::etcd

#endif // RADDLE_RUNTIME_JOB_STORE_ETCD_ETCDSTORE_H
