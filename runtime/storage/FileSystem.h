// A place that keeps files: the local disk, or object stores.

#ifndef RADDLE_RUNTIME_STORAGE_FILESYSTEM_H
#define RADDLE_RUNTIME_STORAGE_FILESYSTEM_H

#include "runtime/format/Status.h"

#include <functional>
#include <span>
#include <vector>

namespace raddle::storage {

using Bytes = std::span<const std::byte>;
using Sink = std::function<Status(Bytes)>;
/// Hands a file's bytes to a sink. It may be called again after a failure.
using Producer = std::function<Status(const Sink &)>;

struct Entry {
  std::string name;
  bool isFolder = false;
  uint64_t sizeBytes = 0;
  /// Since 1970.
  double modifiedSeconds = 0;
  /// The path or the URI at which a store has it.
  std::string location;
};

/// One state of one file.
struct Version {
  uint64_t sizeBytes = 0;
  std::string tag;

  bool operator==(const Version &) const = default;
};

/// Safe on any thread.
class FileSystem {
public:
  virtual ~FileSystem() = default;

  /// Nothing if no file is there. A folder is no file.
  virtual Result<std::optional<Version>> find(const std::string &location) = 0;
  /// In any order, with no locations. A folder that is missing is empty.
  virtual Result<std::vector<Entry>> list(const std::string &folder) = 0;
  /// Fills all of `target`.
  virtual Status read(const std::string &location, uint64_t offsetBytes,
                      std::span<std::byte> target) = 0;
  /// The file appears whole and durably, or not at all. Folders are made.
  virtual Status write(const std::string &location,
                       const Producer &produce) = 0;
  /// A file, a folder with all that is in it, or nothing.
  virtual Status remove(const std::string &location) = 0;
};

FileSystem &localFileSystem();

/// A file's bytes, in any order.
class Reader {
public:
  virtual ~Reader() = default;
  virtual uint64_t sizeBytes() const = 0;
  /// Fills all of `target`. Safe on any thread.
  virtual Status read(uint64_t offsetBytes,
                      std::span<std::byte> target) const = 0;
};

} // namespace raddle::storage

#endif // RADDLE_RUNTIME_STORAGE_FILESYSTEM_H
