// Owned pages of memory: fresh ones, or those of a file.

#ifndef RADDLE_RUNTIME_FORMAT_MAPPING_H
#define RADDLE_RUNTIME_FORMAT_MAPPING_H

#include "runtime/format/FileDescriptor.h"

namespace raddle::format {

/// Its address is page-aligned and survives moves. An empty mapping has none.
class Mapping {
public:
  enum class Access { Read, ReadWrite };

  Mapping() = default;
  Mapping(Mapping &&other) noexcept : pages(std::exchange(other.pages, {})) {}
  Mapping &operator=(Mapping other) noexcept {
    std::swap(pages, other.pages);
    return *this;
  }
  ~Mapping();

  /// Zeroed memory, in huge pages where the system grants them. Refuses more
  /// than the machine has, and may give more than was asked for.
  static Result<Mapping> allocate(uint64_t sizeBytes);
  /// The whole of `file`. Writes reach every process that maps it.
  static Result<Mapping> ofFile(const FileDescriptor &file,
                                Access access = Access::Read);
  /// The whole of the file at `path`, read-only. Errors name the file.
  static Result<Mapping> ofFile(const std::string &path);

  /// Allocates anew, losing the contents, unless there are `sizeBytes` already.
  Status growTo(uint64_t sizeBytes);

  /// Gives up every page but those that hold `part`, which stays where it is.
  void shrinkTo(std::span<const std::byte> part);

  std::span<std::byte> bytes() const { return pages; }
  std::byte *data() const { return pages.data(); }
  uint64_t sizeBytes() const { return pages.size(); }

  /// Takes the pages of a mapped file that hold `part` out of this process's
  /// resident memory. They come back when they are next read.
  void evict(std::span<const std::byte> part) const;

private:
  std::span<std::byte> pages;
};

/// Fails if `sizeBytes` is more than the machine's memory and swap. Linux may
/// grant such a request, and then kill the process that uses it.
Status checkFitsInMemory(uint64_t sizeBytes);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_MAPPING_H
