// Keeps the cause of each thread's last failure.

#include "runtime/api/LastError.h"

#include <array>

using raddle::Code;

/// A fixed buffer can describe running out of memory.
static thread_local std::array<char, 4096> lastError;

static raddle_status toStatus(Code code) {
  switch (code) {
  case Code::InvalidArgument:
    return RADDLE_INVALID_ARGUMENT;
  case Code::Corrupt:
    return RADDLE_CORRUPT;
  case Code::Unsupported:
    return RADDLE_UNSUPPORTED;
  case Code::Io:
    return RADDLE_IO_ERROR;
  case Code::OutOfMemory:
    return RADDLE_OUT_OF_MEMORY;
  case Code::PeerLost:
    return RADDLE_WORKER_LOST;
  case Code::Interrupted:
    return RADDLE_INTERRUPTED;
  case Code::Internal:
    break;
  }
  return RADDLE_INTERNAL_ERROR;
}

raddle_status raddle::fail(Code code, std::string_view message) {
  lastError[message.copy(lastError.data(), lastError.size() - 1)] = '\0';
  return toStatus(code);
}

const char *raddle_last_error(void) { return lastError.data(); }
