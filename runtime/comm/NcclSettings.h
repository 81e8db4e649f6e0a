// The environment that NCCL runs in.

#ifndef RADDLE_RUNTIME_COMM_NCCLSETTINGS_H
#define RADDLE_RUNTIME_COMM_NCCLSETTINGS_H

#include <utility>

namespace raddle::runtime {

/// A process that will use NCCL is started with these, except for those that
/// the user has set.
constexpr std::pair<const char *, const char *> kNcclDefaults[] = {
    // These fix the order of a sum, for a given size and topology.
    {"NCCL_NVLS_ENABLE", "0"},
    {"NCCL_ALGO", "Ring"},
    {"NCCL_PROTO", "Simple"},
    // Otherwise the first collective connects, in the middle of a capture.
    {"NCCL_RUNTIME_CONNECT", "0"},
    // The arena moves, so no peer may keep it mapped.
    {"NCCL_GRAPH_REGISTER", "0"},
    // Unless `communicationDefaults` is given a host.
    {"NCCL_SOCKET_IFNAME", "lo"},
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_NCCLSETTINGS_H
