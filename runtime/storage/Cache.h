// Blocks of bytes on the local disk, which a node's processes share. The
// recently used are mapped, and so are shared in memory too.

#ifndef RADDLE_RUNTIME_STORAGE_CACHE_H
#define RADDLE_RUNTIME_STORAGE_CACHE_H

#include "runtime/format/Mapping.h"
#include "runtime/storage/FileSystem.h"

#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace raddle::storage {

/// Safe on any thread. A key must name its source's version.
class Cache {
public:
  static constexpr uint64_t kBlockBytes = 2 << 20;

  struct Block {
    format::Mapping memory;
    Bytes bytes;
  };
  using Handle = std::shared_ptr<const Block>;

  Cache(std::filesystem::path folder, uint64_t diskBytes, uint64_t memoryBytes)
      : root(std::move(folder)), diskBytes(diskBytes),
        memoryBytes(memoryBytes) {}
  /// As RADDLE_CACHE, RADDLE_CACHE_MIB and RADDLE_CACHE_MEMORY_MIB say.
  static Result<Cache *> ofProcess();

  /// Null if it is missing or damaged.
  Handle find(const std::string &key);
  /// If the disk refuses it, only this process has it.
  Result<Handle> store(const std::string &key, Bytes bytes);
  /// Finds it, or has `fill` store it. Of the callers with one `origin`, in any
  /// process, one fills at a time. `fill` may ask for blocks at a greater
  /// `depth`.
  Result<Handle> get(const std::string &key, const std::string &origin,
                     int depth, const std::function<Result<Handle>()> &fill);

  /// A path of that kind for `key`. Its folder may not exist.
  std::filesystem::path pathOf(const char *kind, const std::string &key) const;
  /// Counts bytes that have been written, and evicts the least recently used.
  void makeRoom(uint64_t addedBytes);
  uint64_t limitBytes() const { return diskBytes; }

private:
  Handle remember(const std::string &key, Handle block);
  void sweep() const;

  std::filesystem::path root;
  uint64_t diskBytes, memoryBytes;

  std::mutex mutex;
  /// The most recently used come first.
  std::list<std::pair<std::string, Handle>> recent;
  std::map<std::string, decltype(recent)::iterator> places;
  uint64_t heldBytes = 0;
  /// Nothing before the first sweep.
  std::optional<uint64_t> unsweptBytes;
};

/// Sets a file's time of change to now.
void touch(const std::filesystem::path &file);

} // namespace raddle::storage

#endif // RADDLE_RUNTIME_STORAGE_CACHE_H
