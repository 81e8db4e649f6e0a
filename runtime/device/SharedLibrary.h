// Loads a shared library from memory.

#ifndef RADDLE_RUNTIME_DEVICE_SHAREDLIBRARY_H
#define RADDLE_RUNTIME_DEVICE_SHAREDLIBRARY_H

#include "runtime/format/FileDescriptor.h"

#include <memory>

namespace raddle::runtime {

class SharedLibrary {
public:
  /// The library may call libc, libm and the compiler's support routines
  /// without naming them as dependencies.
  static Result<std::unique_ptr<SharedLibrary>>
  load(std::span<const std::byte> image);
  ~SharedLibrary();

  /// Null if there is no such symbol.
  void *find(const std::string &name) const;

private:
  SharedLibrary(format::FileDescriptor file, void *handle)
      : file(std::move(file)), handle(handle) {}

  /// The loader knows the library by this descriptor's path. Were it closed,
  /// the next library to get its number would be mistaken for this one.
  format::FileDescriptor file;
  void *handle;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_SHAREDLIBRARY_H
