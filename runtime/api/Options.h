// Checks and converts the structs of options that the C API takes.

#ifndef RADDLE_RUNTIME_API_OPTIONS_H
#define RADDLE_RUNTIME_API_OPTIONS_H

#include "raddle/raddle.h"
#include "runtime/job/Session.h"

namespace raddle {

/// Checks the `struct_size` of a C struct called `name`.
template <typename Struct>
Status checkStructSize(const Struct &given, const char *name) {
  if (given.struct_size == sizeof(Struct))
    return {};
  return Error(Code::InvalidArgument, "struct_size is ", given.struct_size,
               "; set it to sizeof(", name, "), which is ", sizeof(Struct),
               " in this version");
}

/// `options` may be null.
Result<runtime::SessionOptions> convertOptions(const raddle_options *options);

} // namespace raddle

#endif // RADDLE_RUNTIME_API_OPTIONS_H
