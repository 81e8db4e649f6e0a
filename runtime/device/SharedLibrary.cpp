// Hands the dynamic loader a file that exists only in memory.

#include "runtime/device/SharedLibrary.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>

namespace raddle::runtime {

Result<std::unique_ptr<SharedLibrary>>
SharedLibrary::load(std::span<const std::byte> image) {
  // The host may have loaded these privately, or not at all.
  for (const char *support : {LIBM_SO, LIBGCC_S_SO})
    dlopen(support, RTLD_NOW | RTLD_GLOBAL);

  format::FileDescriptor file(memfd_create("raddle-kernels", MFD_CLOEXEC));
  if (!file || !file.writeAll(image))
    return Error::fromErrno("cannot load the code");
  void *handle = dlopen(file.procPath().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return Error(Code::Unsupported, "cannot load the code: ", dlerror());
  return std::unique_ptr<SharedLibrary>(
      new SharedLibrary(std::move(file), handle));
}

SharedLibrary::~SharedLibrary() { dlclose(handle); }

void *SharedLibrary::find(const std::string &name) const {
  return dlsym(handle, name.c_str());
}

} // namespace raddle::runtime
