// An owned file descriptor.

#ifndef RADDLE_RUNTIME_FORMAT_FILEDESCRIPTOR_H
#define RADDLE_RUNTIME_FORMAT_FILEDESCRIPTOR_H

#include "runtime/format/Status.h"

#include <cstddef>
#include <span>

namespace raddle::format {

class FileDescriptor {
public:
  FileDescriptor() = default;
  /// Takes ownership of `number`, which may be the -1 of a failed call.
  explicit FileDescriptor(int number) : number(number) {}
  FileDescriptor(FileDescriptor &&other) noexcept
      : number(std::exchange(other.number, -1)) {}
  FileDescriptor &operator=(FileDescriptor other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~FileDescriptor();

  /// Opens a regular file.
  static Result<FileDescriptor> openForReading(const std::string &path);

  explicit operator bool() const { return number >= 0; }
  int get() const { return number; }
  /// A path that reaches the open file, even if it has no name.
  std::string procPath() const;
  Result<uint64_t> sizeBytes() const;
  /// Writes every byte, or returns false with `errno` set.
  [[nodiscard]] bool writeAll(std::span<const std::byte> bytes) const;

private:
  int number = -1;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_FILEDESCRIPTOR_H
