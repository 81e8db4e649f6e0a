// How a failure crosses the C API.

#ifndef RADDLE_RUNTIME_API_LASTERROR_H
#define RADDLE_RUNTIME_API_LASTERROR_H

#include "raddle/raddle.h"
#include "runtime/format/Status.h"

namespace raddle {

/// Sets what `raddle_last_error` gives on this thread, and returns the C
/// status.
raddle_status fail(Code code, std::string_view message);

/// Turns what `body` returns or throws into a C status.
template <typename Body> raddle_status guarded(Body body) {
  try {
    Status status = body();
    return status.ok() ? RADDLE_OK
                       : fail(status.error().code(), status.error().message());
  } catch (const std::bad_alloc &) {
    return fail(Code::OutOfMemory, "out of memory");
  } catch (const std::exception &exception) {
    return fail(Code::Internal, exception.what());
  }
}

} // namespace raddle

#endif // RADDLE_RUNTIME_API_LASTERROR_H
