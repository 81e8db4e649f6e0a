// Which network, if any, the workers of this host use.

#ifndef RADDLE_RUNTIME_COMM_NETWORK_H
#define RADDLE_RUNTIME_COMM_NETWORK_H

#include "runtime/format/Status.h"

#include <map>

namespace raddle::runtime {

/// This host, in a job that has several.
struct HostIdentity {
  /// Unique in the job. Only ranks with the same name share memory.
  std::string name;
  /// A numeric IPv4 or IPv6 address by which the others reach it.
  std::string address;
};

/// The variables that a worker is started with, except for those that the user
/// has set. With no `host`, the worker listens on nothing but loopback. Fails
/// if no interface has the host's address.
Result<std::map<std::string, std::string>>
communicationDefaults(const std::optional<HostIdentity> &host = {});

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_NETWORK_H
