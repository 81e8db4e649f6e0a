// What the parts of `raddle._native` share.

#ifndef RADDLE_TOOLS_PYTHON_NATIVE_MODULE_H
#define RADDLE_TOOLS_PYTHON_NATIVE_MODULE_H

#include "raddle/raddle.h"

#include <nanobind/nanobind.h>
#include <string>
#include <vector>

namespace raddle::python {

/// Becomes `raddle.Error`, or a subclass of it, on its way into Python.
struct Failure {
  raddle_status status;
  std::string message;
  /// Those that a failed step has ended.
  std::vector<int64_t> requests;
};

/// Throws a `Failure` with this thread's last error. It needs no GIL.
void check(raddle_status status);

void bindEngine(nanobind::module_ &module);
void bindSession(nanobind::module_ &module);

} // namespace raddle::python

#endif // RADDLE_TOOLS_PYTHON_NATIVE_MODULE_H
