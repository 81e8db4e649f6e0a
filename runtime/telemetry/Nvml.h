// NVIDIA's management library, which comes with the driver.

#ifndef RADDLE_RUNTIME_TELEMETRY_NVML_H
#define RADDLE_RUNTIME_TELEMETRY_NVML_H

#include <dlfcn.h>

namespace raddle::telemetry {

/// The library stays loaded.
class Nvml {
public:
  using Device = void *;
  // Of nvmlReturn_t.
  static constexpr int kSuccess = 0, kNoPermission = 4, kInsufficientSize = 7,
                       kFunctionNotFound = 13;

  /// With no library, every call fails.
  explicit Nvml(const char *library)
      : handle(*library ? dlopen(library, RTLD_NOW | RTLD_LOCAL) : nullptr) {}

  /// The arguments must have exactly the function's types.
  template <typename... Arguments>
  int call(const char *name, Arguments... arguments) const {
    auto *function = reinterpret_cast<int (*)(Arguments...)>(
        handle ? dlsym(handle, name) : nullptr);
    return function ? function(arguments...) : kFunctionNotFound;
  }

private:
  void *handle;
};

} // namespace raddle::telemetry

#endif // RADDLE_RUNTIME_TELEMETRY_NVML_H
