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
/// those that the user has set.
constexpr std::pair<const char *, const char *> kUcxDefaults[] = {
    // System V segments have no file for a killed process to leave behind, and,
    // unlike cross-memory attach, give a peer no way into our buffers.
    {"UCX_TLS", "sysv,self"},
    {"UCX_NET_DEVICES", "lo"},
    // Without this, endpoints that report a lost peer reject shared memory.
    {"UCX_MM_ERROR_HANDLING", "y"},
    // Below this, a handshake costs more than the buffering that it avoids.
    {"UCX_RNDV_THRESH", "1m"},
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
/// there is one, follows the waits and can end them.
Result<std::unique_ptr<Transport>>
createUcxTransport(int rank, const AddressExchange &exchange,
                   std::chrono::milliseconds timeout,
                   FlightRecorder *flight = nullptr);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_UCXTRANSPORT_H
