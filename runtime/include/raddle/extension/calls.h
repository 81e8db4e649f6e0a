// Calls a C++ function with a `raddle_call`'s arguments, and stores its
// results.

#ifndef RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_CALLS_H
#define RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_CALLS_H

#include "tensor.h"

#include <tuple>

namespace raddle::ext::detail {

template <class T> constexpr bool kIsOptional = false;
template <class T> inline constexpr bool kIsOptional<optional<T>> = true;

template <class T> T unpack(const raddle_argument &given) {
  auto expect = [&](raddle_argument_kind kind, const char *what) {
    RADDLE_CHECK(given.kind == kind, "expected ", what, " as an argument");
  };
  if constexpr (kIsOptional<T>) {
    return given.kind == RADDLE_ARGUMENT_NONE
               ? T()
               : unpack<typename T::value_type>(given);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    if (given.kind == RADDLE_ARGUMENT_NONE)
      return {};
    expect(RADDLE_ARGUMENT_TENSOR, "a tensor");
    return wrap(given.tensor);
  } else if constexpr (std::is_arithmetic_v<T>) {
    if (std::is_floating_point_v<T> && given.kind == RADDLE_ARGUMENT_REAL)
      return T(given.real);
    expect(RADDLE_ARGUMENT_INTEGER, "a number");
    return T(given.integer);
  } else if constexpr (std::is_same_v<T, std::string> ||
                       std::is_same_v<T, string_view>) {
    expect(RADDLE_ARGUMENT_TEXT, "a string");
    return given.text;
  } else {
    expect(RADDLE_ARGUMENT_LIST, "a list");
    T items;
    for (size_t i = 0; i < given.item_count; ++i)
      items.push_back(unpack<typename T::value_type>(given.items[i]));
    return items;
  }
}

inline std::vector<Tensor> listOf(const Tensor &only) { return {only}; }
inline std::vector<Tensor> listOf(std::vector<Tensor> tensors) {
  return tensors;
}
template <class... Tensors>
std::vector<Tensor> listOf(const std::tuple<Tensors...> &tensors) {
  return std::apply(
      [](const auto &...each) { return std::vector<Tensor>{each...}; },
      tensors);
}

inline void storeResults(std::vector<Tensor> tensors) {
  const raddle_call &call = currentCall();
  RADDLE_CHECK(tensors.size() == call.result_count, "it returned ",
               tensors.size(), " tensors, where the model expects ",
               call.result_count);
  // One that lies in the memory of another result moves aside first.
  for (size_t i = 0; i < tensors.size(); ++i)
    for (size_t other = 0; other < tensors.size(); ++other)
      if (other != i && tensors[i].data_ptr() == call.results[other].data)
        tensors[i] =
            allocate(tensors[i].sizes(), tensors[i].dtype()).copy_(tensors[i]);
  for (size_t i = 0; i < tensors.size(); ++i)
    wrap(call.results[i]).copy_(tensors[i]);
}

template <class Result, class... Parameters, size_t... Places>
void invoke(const std::function<Result(Parameters...)> &function,
            std::index_sequence<Places...>) {
  const raddle_call &call = currentCall();
  RADDLE_CHECK(call.argument_count == sizeof...(Parameters),
               "its function takes ", sizeof...(Parameters), " arguments, not ",
               call.argument_count);
  std::tuple<std::decay_t<Parameters>...> arguments{
      unpack<std::decay_t<Parameters>>(call.arguments[Places])...};
  if constexpr (std::is_void_v<Result>) {
    std::apply(function, arguments);
    storeResults({});
  } else {
    storeResults(listOf(std::apply(function, arguments)));
  }
}

using Kernel = std::function<void()>;

template <class Result, class... Parameters>
Kernel kernelOf(std::function<Result(Parameters...)> function) {
  return [function] {
    detail::invoke(function, std::index_sequence_for<Parameters...>());
  };
}

/// A `raddle_function` whose context is a `Kernel`.
inline void runKernel(const raddle_call *call, void *kernel) {
  Frame frame{call, std::vector<bool>(call->result_count)};
  currentFrame() = &frame;
  try {
    (*static_cast<Kernel *>(kernel))();
  } catch (const std::exception &error) {
    call->fail(call, error.what());
  } catch (...) {
    call->fail(call, "it threw an exception");
  }
  currentFrame() = nullptr;
}

} // namespace raddle::ext::detail

#endif // RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_CALLS_H
