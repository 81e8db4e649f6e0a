// `raddle._native`: libraddle's C API for Python. _native.pyi describes it.

#include "tools/python/native/Module.h"

#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace raddle::python {

void check(raddle_status status) {
  if (status != RADDLE_OK)
    throw Failure{status, raddle_last_error()};
}

static void translateFailure(const std::exception_ptr &thrown, void *) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure &failure) {
    nb::object type =
        nb::module_::import_("raddle._errors")
            .attr(failure.status == RADDLE_INVALID_ARGUMENT ? "InvalidArgument"
                                                            : "Error");
    // This tolerates a path that is not UTF-8.
    nb::object error =
        type(nb::steal(PyUnicode_FromFormat("%s", failure.message.c_str())));
    error.attr("requests") = failure.requests;
    PyErr_SetObject(type.ptr(), error.ptr());
  }
}

} // namespace raddle::python

NB_MODULE(_native, module) {
  nb::register_exception_translator(raddle::python::translateFailure);
  raddle::python::bindEngine(module);
  raddle::python::bindSession(module);
}
