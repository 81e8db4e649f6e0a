// Whole files, to and from the local disk.

#ifndef RADDLE_RUNTIME_STORAGE_TRANSFER_H
#define RADDLE_RUNTIME_STORAGE_TRANSFER_H

#include "runtime/format/FileDescriptor.h"
#include "runtime/storage/Storage.h"

namespace raddle::storage {

/// A path with the contents of `name`, for code that maps files. For a URI it
/// is a copy in the cache, under the same base name: of a folder, with the
/// files in it; of a file, beside those whose names start with its own, such as
/// an ONNX model's data.
Result<std::string> localCopyOf(const std::string &name);

/// Reads the copy back, and fails unless it is the same.
Status copyFile(const std::string &from, const std::string &to);
/// Whether two files have the same bytes.
Result<bool> areEqual(const std::string &first, const std::string &second);

/// An output that code writes by path, and that may be meant for a URI.
class Upload {
public:
  static Result<Upload> prepare(const std::string &name);
  Upload(Upload &&other) noexcept
      : name(std::move(other.name)), staged(std::exchange(other.staged, {})) {}
  ~Upload();

  const std::string &path() const { return staged.empty() ? name : staged; }
  /// Does nothing if the name is a path.
  Status finish() const;

private:
  Upload() = default;

  std::string name, staged;
};

} // namespace raddle::storage

#endif // RADDLE_RUNTIME_STORAGE_TRANSFER_H
