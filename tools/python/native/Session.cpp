// Binds the sessions of raddle/raddle.h. Tensors come and go by DLPack.

#include "tools/python/native/Module.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <span>

namespace nb = nanobind;
using namespace nb::literals;
using std::filesystem::path;

namespace raddle::python {
namespace {

using Code = nb::dlpack::dtype_code;
/// An array with other strides is copied on its way in.
using Input = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

constexpr std::pair<raddle_type, Code> kTypes[] = {
    {RADDLE_BOOL, Code::Bool}, {RADDLE_U8, Code::UInt},
    {RADDLE_I8, Code::Int},    {RADDLE_I16, Code::Int},
    {RADDLE_I32, Code::Int},   {RADDLE_I64, Code::Int},
    {RADDLE_F16, Code::Float}, {RADDLE_BF16, Code::Bfloat},
    {RADDLE_F32, Code::Float}, {RADDLE_F64, Code::Float}};

nb::dlpack::dtype dlpackTypeOf(int32_t type) {
  Code code =
      std::ranges::find(kTypes, type, &std::pair<raddle_type, Code>::first)
          ->second;
  return {uint8_t(code), uint8_t(8 * raddle_type_size(type)), 1};
}

raddle_tensor describe(const std::string &name, const Input &array) {
  for (auto [type, code] : kTypes)
    if (dlpackTypeOf(type) == array.dtype())
      return {name.c_str(),      type,         array.ndim(),
              array.shape_ptr(), array.data(), array.nbytes()};
  throw Failure{RADDLE_INVALID_ARGUMENT,
                "input '" + name +
                    "' has a type of element that no plan takes"};
}

/// A copy of an output, which the next run leaves alone.
struct Output {
  std::string name;
  int32_t type;
  std::vector<size_t> shape;
  std::unique_ptr<std::byte[]> bytes;

  explicit Output(const raddle_tensor &tensor)
      : name(tensor.name), type(tensor.type),
        shape(tensor.shape, tensor.shape + tensor.rank),
        bytes(new std::byte[tensor.size_bytes]) {
    std::copy_n(static_cast<const std::byte *>(tensor.data), tensor.size_bytes,
                bytes.get());
  }

  /// NumPy has no bfloat16, unless it is from ml_dtypes, which has no DLPack.
  nb::object release(bool usesMlDtypes) {
    if (type != RADDLE_BF16)
      return releaseTo<nb::numpy>();
    if (!usesMlDtypes)
      return releaseTo<nb::array_api>();
    type = RADDLE_I16;
    return releaseTo<nb::numpy>().attr("view")(
        nb::module_::import_("ml_dtypes").attr("bfloat16"));
  }

  template <class Framework> nb::object releaseTo() {
    nb::capsule owner(bytes.get(), [](void *memory) noexcept {
      delete[] static_cast<std::byte *>(memory);
    });
    return nb::ndarray<Framework>(bytes.release(), shape.size(), shape.data(),
                                  owner, nullptr, dlpackTypeOf(type),
                                  nb::device::cpu::value)
        .cast();
  }
};

class Session {
public:
  Session(const path &plan, const std::optional<path> &weights, int32_t threads,
          double hangTimeoutSeconds) {
    raddle_options options = {.struct_size = sizeof(options),
                              .threads = threads,
                              .hang_timeout_seconds = hangTimeoutSeconds,
                              .weights = weights ? weights->c_str() : nullptr};
    nb::gil_scoped_release released;
    raddle_session *opened = nullptr;
    check(raddle_open(plan.c_str(), &options, &opened));
    handle.reset(opened);
    inputNames = namesFrom(raddle_inputs);
    outputNames = namesFrom(raddle_outputs);
  }

  void close() {
    nb::gil_scoped_release released;
    std::lock_guard lock(mutex);
    handle.reset();
  }

  nb::dict run(const std::map<std::string, nb::object> &inputs,
               bool usesMlDtypes) {
    std::vector<Input> arrays;
    std::vector<raddle_tensor> tensors;
    for (const auto &[name, value] : inputs) {
      bool isFromMlDtypes =
          nb::hasattr(value, "dtype") &&
          nb::str(value.attr("dtype")).equal(nb::str("bfloat16"));
      if (!nb::try_cast(isFromMlDtypes ? value.attr("view")("int16") : value,
                        arrays.emplace_back()))
        throw Failure{
            RADDLE_INVALID_ARGUMENT,
            "input '" + name +
                "' is not an array in the host's memory that DLPack can share"};
      tensors.push_back(describe(name, arrays.back()));
      if (isFromMlDtypes)
        tensors.back().type = RADDLE_BF16;
    }
    nb::dict results;
    for (Output &output : runAndCopy(tensors))
      results[output.name.c_str()] = output.release(usesMlDtypes);
    return results;
  }

  std::vector<std::string> inputNames, outputNames;

private:
  std::vector<std::string> namesFrom(decltype(&raddle_inputs) list) const {
    size_t count = 0;
    const raddle_tensor *tensors = list(handle.get(), &count);
    std::vector<std::string> names;
    for (const raddle_tensor &tensor : std::span(tensors, count))
      names.emplace_back(tensor.name);
    return names;
  }

  std::vector<Output> runAndCopy(std::span<const raddle_tensor> inputs) {
    nb::gil_scoped_release released;
    std::lock_guard lock(mutex);
    if (!handle)
      throw Failure{RADDLE_INVALID_ARGUMENT, "the session is closed"};
    const raddle_tensor *outputs = nullptr;
    size_t count = 0;
    check(raddle_run(handle.get(), inputs.data(), inputs.size(), &outputs,
                     &count));
    return {outputs, outputs + count};
  }

  std::mutex mutex;
  std::unique_ptr<raddle_session, decltype(&raddle_close)> handle{nullptr,
                                                                  raddle_close};
};

} // namespace

void bindSession(nb::module_ &module) {
  nb::class_<Session>(module, "Session", nb::is_final())
      .def(nb::init<const path &, const std::optional<path> &, int32_t,
                    double>(),
           "plan"_a, nb::kw_only(), "weights"_a = nb::none(), "threads"_a = 0,
           "hang_timeout_seconds"_a = 0.0)
      .def("close", &Session::close)
      .def("run", &Session::run, "inputs"_a, "ml_dtypes"_a = false)
      .def_ro("input_names", &Session::inputNames)
      .def_ro("output_names", &Session::outputNames);
}

} // namespace raddle::python
