// Who this host is in a job, and how long the hosts wait for each other.

#ifndef RADDLE_RUNTIME_JOB_NODE_NODESETTINGS_H
#define RADDLE_RUNTIME_JOB_NODE_NODESETTINGS_H

#include "runtime/format/PlanFile.h"
#include "runtime/job/TrainOptions.h"
#include "runtime/job/store/Store.h"

namespace raddle::runtime {

struct NodeSettings {
  /// Fills in the defaults, and reads the secrets from the environment.
  static Result<NodeSettings> of(const format::PlanFile &plan,
                                 const TrainOptions &options);

  bool hasPeers() const { return etcd.has_value(); }

  std::string name;
  /// Empty on one machine, where nothing listens.
  std::string address;
  int devices = 0;
  /// Resolved, for each of those devices.
  SessionOptions session;

  std::optional<EtcdOptions> etcd;
  std::string token;
  /// Of the job's keys in the store.
  std::string prefix;
  /// Equal on hosts that have the same version, plan and options.
  uint64_t fingerprint = 0;

  /// A host that is silent for this long is lost, and its lease ends.
  std::chrono::seconds lease = {};
  std::chrono::milliseconds beat = {};
  /// For a connection whose peer may be busy.
  std::chrono::milliseconds socketTimeout = {};
  /// For a missing host, a coordinator or the store.
  std::chrono::duration<double> patience = {};
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_NODESETTINGS_H
