// One version of a file, wherever it is kept or moved.

#ifndef RADDLE_RUNTIME_STORAGE_FILE_H
#define RADDLE_RUNTIME_STORAGE_FILE_H

#include "runtime/storage/Cache.h"
#include "runtime/storage/Storage.h"

#include <future>

namespace raddle::storage {

/// A file of an object store is read through the cache, and ahead. A read fails
/// if the store's file has been replaced. Safe on any thread.
class File final : public Reader {
public:
  static Result<std::unique_ptr<File>> open(const std::string &name);

  const std::string &name() const { return shownName; }
  uint64_t sizeBytes() const override { return size; }
  /// Differs for any other file or version.
  const std::string &key() const { return identity; }
  bool isLocal() const { return bool(descriptor); }

  Status read(uint64_t offsetBytes, std::span<std::byte> target) const override;
  /// For a single pass, which would only push other things out of the cache.
  Status streamUncached(const Sink &sink) const;

  /// As large as the file, but zero after the header of a safetensors or a .npy
  /// file. It takes no memory for the rest.
  Result<format::Mapping> outline() const;

private:
  File() = default;
  Status fetch(uint64_t offsetBytes, std::span<std::byte> target) const;
  Result<Cache::Handle> block(uint64_t index) const;
  void readAhead(uint64_t index) const;

  std::string shownName, identity;
  uint64_t size = 0;
  format::FileDescriptor descriptor;
  Cache *cache = nullptr;

  mutable std::mutex mutex;
  mutable Found source;
  /// The blocks that were asked for last.
  mutable std::list<uint64_t> latest;
  /// They use the other members, so they are destroyed, and waited for, first.
  mutable std::map<uint64_t, std::future<void>> coming;
};

/// Fills all of `target`. `path` is for the error.
Status readAt(const format::FileDescriptor &file, const std::string &path,
              uint64_t offsetBytes, std::span<std::byte> target);

/// When a file of a mount was last opened on this node, in seconds since 1970,
/// or 0.
double lastUseOf(const std::string &name);

} // namespace raddle::storage

#endif // RADDLE_RUNTIME_STORAGE_FILE_H
