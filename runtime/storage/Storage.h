// Files by name: a path, a store's URI, or `raddle:///MOUNT/...`, which is the
// union of a mount's stores. All of it is safe on any thread.

#ifndef RADDLE_RUNTIME_STORAGE_STORAGE_H
#define RADDLE_RUNTIME_STORAGE_STORAGE_H

#include "runtime/storage/FileSystem.h"

namespace raddle::storage {

/// Whether it starts with a scheme, as in "s3://".
bool isUri(std::string_view name);
/// The path of a `file://` URI. Any other name stays as it is.
std::string withoutFileScheme(const std::string &name);
/// Refuses an unknown scheme, and credentials, which it does not repeat.
Status checkName(const std::string &name);
/// It keeps a query, such as "?region=x", at the end.
std::string join(const std::string &folder, std::string_view name);
std::string baseNameOf(const std::string &name);

/// Adds a file's mounts to those of this process, which start as those of the
/// file that RADDLE_MOUNTS names. Does nothing for an empty path.
Status addMounts(const std::string &path);
/// Where `name` may be, the hot store first.
Result<std::vector<std::string>> locationsOf(const std::string &name);
Result<FileSystem *> fileSystemOf(const std::string &location);

struct Found {
  std::string location;
  Version version;
};

// As `FileSystem` says. None misses a file that moves between a mount's stores.
Result<std::optional<Found>> find(const std::string &name);
/// Sorted by name.
Result<std::vector<Entry>> list(const std::string &folder);
/// The files at any depth, named by their paths from `folder`, and sorted.
Result<std::vector<Entry>> listFiles(const std::string &folder);
/// In a mount, it goes to the hot store.
Status write(const std::string &name, const Producer &produce);
Status write(const std::string &name, Bytes bytes);
Status remove(const std::string &name);

} // namespace raddle::storage

#endif // RADDLE_RUNTIME_STORAGE_STORAGE_H
