// System calls on an owned file descriptor.

#include "runtime/format/FileDescriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace raddle::format {

FileDescriptor::~FileDescriptor() {
  if (number >= 0)
    close(number);
}

Result<FileDescriptor> FileDescriptor::openForReading(const std::string &path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file || fstat(file.get(), &status) != 0)
    return Error::fromErrno("cannot open ", path);
  if (!S_ISREG(status.st_mode))
    return Error(Code::Io, "cannot open ", path, ": it is ",
                 S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device",
                 "; name a regular file");
  return file;
}

std::string FileDescriptor::procPath() const {
  return "/proc/self/fd/" + std::to_string(number);
}

Result<uint64_t> FileDescriptor::sizeBytes() const {
  struct stat status = {};
  if (fstat(number, &status) != 0)
    return Error::fromErrno("cannot find the size of a file");
  return status.st_size;
}

bool FileDescriptor::writeAll(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    ssize_t written = write(number, bytes.data(), bytes.size());
    if (written >= 0)
      bytes = bytes.subspan(written);
    else if (errno != EINTR)
      return false;
  }
  return true;
}

} // namespace raddle::format
