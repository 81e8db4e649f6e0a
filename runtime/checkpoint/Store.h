// Every access that checkpoints make to the place where they are kept.

#ifndef RADDLE_RUNTIME_CHECKPOINT_STORE_H
#define RADDLE_RUNTIME_CHECKPOINT_STORE_H

#include "runtime/format/FileDescriptor.h"
#include "runtime/format/Recipe.h"

namespace raddle::checkpoint::store {

/// Whether it has `move`. A URI does not.
bool renames(const std::string &path);

/// Whether there is certainly nothing at `path`.
bool isMissing(const std::string &path);

/// The names in `folder`, sorted.
Result<std::vector<std::string>> list(const std::string &folder);

Result<uint64_t> sizeBytesOf(const std::string &path);

/// A number that changes whenever a file in `folder` does.
Result<uint64_t> stampOf(const std::string &folder);

/// Hands the file's bytes to `sink`, in pieces.
Status read(const std::string &path, const format::ByteSink &sink);

struct NamedTensor {
  std::string name;
  format::Recipe elements;
};

/// `path`, or for a URI a copy on this node.
Result<std::string> localPathOf(const std::string &path);

/// Reads only the header of the safetensors file at `path`. The elements can be
/// read only if that is no URI.
Result<std::vector<NamedTensor>> listTensors(const std::string &path);

/// Returns once the bytes are on the disk. Never creates the file's folder.
Status write(const std::string &path, std::span<const std::byte> bytes);

/// Durably, with any missing parents. Returns the folder's absolute path.
Result<std::string> makeFolder(const std::string &path);

/// Returns once a file's bytes, or a folder's names, are on the disk.
Status sync(const std::string &path);

/// At one instant.
Status move(const std::string &from, const std::string &to);

/// With all that is in it.
Status remove(const std::string &path);

/// Takes the folder for one job, until the result is closed. A `job` that has a
/// name takes it over from any holder of the same name.
Result<format::FileDescriptor> lock(const std::string &folder,
                                    const std::string &job);

} // namespace raddle::checkpoint::store

#endif // RADDLE_RUNTIME_CHECKPOINT_STORE_H
