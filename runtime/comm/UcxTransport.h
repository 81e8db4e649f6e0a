// A transport over UCX. Only programs that link `RaddleUcx` can create one.

#ifndef RADDLE_RUNTIME_COMM_UCXTRANSPORT_H
#define RADDLE_RUNTIME_COMM_UCXTRANSPORT_H

#include "runtime/comm/FlightRecorder.h"
#include "runtime/comm/Transport.h"

#include <chrono>
#include <memory>

namespace raddle::runtime {

/// UCX reads its settings from the environment, some of them as it is loaded.
/// A process that will use this transport is started with these, except for
/// those that the user has set; `communicationDefaults` adds the network.
constexpr std::pair<const char *, const char *> kUcxDefaults[] = {
    // System V segments have no file for a killed process to leave behind, and,
    // unlike cross-memory attach, give a peer no way into our buffers.
    {"UCX_TLS", "sysv,self"},
    {"UCX_NET_DEVICES", "lo"},
    // Without this, endpoints that report a lost peer reject shared memory.
    {"UCX_MM_ERROR_HANDLING", "y"},
    // Below this, a handshake costs more than the buffering that it avoids.
    {"UCX_RNDV_THRESH", "1m"},
    // A blocking connect to a lost host would be deaf to a new epoch.
    {"UCX_TCP_CONN_NB", "y"},
    // With this, whoever reaches the port could name any address to write to.
    {"UCX_TCP_PUT_ENABLE", "n"},
    {"UCX_TCP_MAX_NUM_EPS", "inf"},
    {"UCX_TCP_TX_SEG_SIZE", "256k"},
    {"UCX_TCP_RX_SEG_SIZE", "256k"},
    // A host may well have its address on a bridge.
    {"UCX_TCP_BRIDGE_ENABLE", "y"},
    // Loading these probes for hardware that the CPU transport does not use.
    {"UCX_MODULES", "^cuda,rocm"},
    {"UCX_MEM_EVENTS", "n"},
    {"UCX_VFS_ENABLE", "n"},
    // Failures reach the user as one error, not as each rank's log.
    {"UCX_LOG_LEVEL", "fatal"},
    {"UCX_WARN_UNUSED_ENV_VARS", "n"},
    {"UCX_HANDLE_ERRORS", "none"},
    {"UCX_ERROR_SIGNALS", ""},
    {"UCX_DEBUG_SIGNO", "0"},
};

/// `timeout` bounds how long an `await` may see nothing move. `flight`, if
/// there is one, follows the waits and can end them. Ranks that give
/// different values of `hostName` use the network, even on one kernel.
Result<std::unique_ptr<Transport>>
createUcxTransport(int rank, const AddressExchange &exchange,
                   std::chrono::milliseconds timeout,
                   FlightRecorder *flight = nullptr,
                   const std::string &hostName = {});

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_UCXTRANSPORT_H
