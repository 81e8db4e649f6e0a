// Opens NVIDIA's libraries, and explains what is missing.

#include "runtime/device/cuda/Driver.h"

#include <dlfcn.h>

namespace raddle::runtime {

constexpr const char *kDriverLibrary = "libcuda.so.1";

/// Searches as the loader does, and then in the toolkit.
static Result<void *> openLibrary(const std::string &name) {
  if (void *handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL))
    return handle;
  std::string reason = dlerror();
  const char *home = getenv("CUDA_HOME");
  std::string path = joinText(home ? home : "/usr/local/cuda", "/lib64/", name);
  if (void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL))
    return handle;
  if (name == kDriverLibrary)
    return Error(Code::Unsupported, "the plan is for a GPU, but the NVIDIA ",
                 "driver cannot be loaded (", reason,
                 "); install it, or translate the model with --target cpu");
  return Error(Code::Unsupported, "the plan needs ", name,
               ", which cannot be loaded (", reason,
               "); install it, or add its folder to LD_LIBRARY_PATH");
}

ops::FunctionFinder createFunctionFinder(std::string standIn) {
  return [standIn = std::move(standIn)](
             const char *library, const char *function) -> Result<void *> {
    std::string name = standIn.empty() ? library : standIn;
    RADDLE_ASSIGN(void *handle, openLibrary(name));
    if (void *address = dlsym(handle, function))
      return address;
    return Error(Code::Unsupported, name, " lacks the function ", function,
                 "; install a newer version");
  };
}

template <typename Function>
static Status lookUp(const ops::FunctionFinder &find, const char *symbol,
                     Function &function) {
  RADDLE_ASSIGN(void *address, find(kDriverLibrary, symbol));
  function.raw = reinterpret_cast<decltype(function.raw)>(address);
  return {};
}

Status Driver::load(const ops::FunctionFinder &find) {
  // An old driver lacks some of the other functions.
  RADDLE_TRY(lookUp(find, "cuDriverGetVersion", cuDriverGetVersion));
  int version = 0;
  if (CUresult result = cuDriverGetVersion.raw(&version);
      result != CUDA_SUCCESS)
    return Error(Code::Unsupported, kDriverLibrary,
                 result == CUDA_ERROR_STUB_LIBRARY
                     ? " is the toolkit's stub, not the NVIDIA driver"
                     : " is not a working NVIDIA driver",
                 "; install the driver, and check LD_LIBRARY_PATH");
  if (version / 1000 < CUDA_VERSION / 1000)
    return Error(Code::Unsupported, "the NVIDIA driver supports CUDA ",
                 version / 1000, ".", version % 1000 / 10,
                 ", but Raddle needs CUDA ", CUDA_VERSION / 1000,
                 "; update the driver");

#define RADDLE_QUOTE(symbol) #symbol
#define RADDLE_LOOK_UP(name) RADDLE_TRY(lookUp(find, RADDLE_QUOTE(name), name));
  RADDLE_DRIVER_FUNCTIONS(RADDLE_LOOK_UP)
#undef RADDLE_LOOK_UP
#undef RADDLE_QUOTE

  if (Status started = cuInit(0); !started.ok())
    return Error(Code::Unsupported, "the NVIDIA driver offers no GPU (",
                 started.error().message(),
                 "); check nvidia-smi and CUDA_VISIBLE_DEVICES");
  return {};
}

Status Driver::check(CUresult result, const char *function) const {
  if (result == CUDA_SUCCESS)
    return {};
  // Both stay null for a code that the driver does not know.
  const char *name = nullptr;
  const char *text = nullptr;
  cuGetErrorName.raw(result, &name);
  cuGetErrorString.raw(result, &text);
  return Error(
      result == CUDA_ERROR_OUT_OF_MEMORY ? Code::OutOfMemory : Code::Internal,
      function, " failed with ", name ? name : joinText("error ", result),
      text ? ": " : "", text ? text : "");
}

} // namespace raddle::runtime
