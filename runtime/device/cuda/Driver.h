// The CUDA driver, found at run time.

#ifndef RADDLE_RUNTIME_DEVICE_CUDA_DRIVER_H
#define RADDLE_RUNTIME_DEVICE_CUDA_DRIVER_H

#include "ops/cuda/Function.h"
#include "runtime/device/cuda/Api.h"

namespace raddle::runtime {

/// Opens NVIDIA's libraries, or `standIn` in place of each. They stay loaded.
ops::FunctionFinder createFunctionFinder(std::string standIn = "");

/// Each function of the driver, returning a `Status` that names it.
class Driver {
public:
  template <typename Signature>
  using Function = ops::Function<Driver, Signature>;

  Driver() = default;
  Driver(const Driver &) = delete;

  /// Finds the functions and initialises the driver, unless it is too old.
  Status load(const ops::FunctionFinder &find);
  Status check(CUresult result, const char *function) const;

#define RADDLE_DECLARE(name) Function<decltype(::name)> name = {this, #name};
  RADDLE_DRIVER_FUNCTIONS(RADDLE_DECLARE)
#undef RADDLE_DECLARE
};

/// Owns something that the driver made, in a context that must be current when
/// it is released.
template <typename T> class Owned {
public:
  Owned() = default;
  Owned(T value, const Driver::Function<CUresult(T)> &release)
      : value(value), release(release.raw) {}
  Owned(Owned &&other) noexcept
      : value(other.value), release(std::exchange(other.release, nullptr)) {}
  Owned &operator=(Owned other) noexcept {
    std::swap(value, other.value);
    std::swap(release, other.release);
    return *this;
  }
  ~Owned() {
    // This fails only in a context whose failure has been reported.
    if (release)
      release(value);
  }

  T operator*() const { return value; }

private:
  T value = {};
  CUresult (*release)(T) = nullptr;
};

/// Device addresses travel through the executor as pointers.
inline CUdeviceptr toDevice(const void *address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_CUDA_DRIVER_H
