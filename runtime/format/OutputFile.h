// A file that appears whole or not at all.

#ifndef RADDLE_RUNTIME_FORMAT_OUTPUTFILE_H
#define RADDLE_RUNTIME_FORMAT_OUTPUTFILE_H

#include "runtime/format/FileDescriptor.h"

#include <memory>

namespace raddle::format {

/// Collects bytes in a file with no name, so that nothing is left behind even
/// if the process is killed. Until `commit`, whatever is at the path stays as
/// it was. A device or a pipe, which cannot be replaced, is written directly.
class OutputFile {
public:
  static Result<OutputFile> create(const std::string &path);

  /// After a failure, the file can no longer be written or committed.
  Status write(std::span<const std::byte> bytes);
  /// The same, but whole pages bypass the page cache where the file system and
  /// the alignment of `bytes` and of the file's end allow.
  Status writeUncached(std::span<const std::byte> bytes);
  /// Writes zeros until the size is a multiple of `alignmentBytes`.
  Status padTo(uint64_t alignmentBytes);
  /// Takes back all but the first `keptBytes`, unless they went to a device or
  /// a pipe.
  Status rewindTo(uint64_t keptBytes);
  uint64_t sizeBytes() const { return writtenBytes; }
  Status commit();

private:
  struct Unlink {
    void operator()(const std::string *path) const;
  };

  OutputFile() = default;
  /// Gives `claim` unused names beside the destination until it accepts one.
  template <typename Claim> bool claimTemporaryName(Claim claim);
  /// Fails if the file cannot be written, or may not grow by `addedBytes`.
  Status checkRoomFor(uint64_t addedBytes);
  /// Abandons the file, and describes `errno`.
  Error fail();

  std::string shownPath;
  /// Where the file goes, with links resolved. Empty if it is written directly.
  std::string destination;
  FileDescriptor file;
  /// The name that the file has for now, if it has one.
  std::unique_ptr<const std::string, Unlink> temporaryPath;
  uint64_t writtenBytes = 0;
  Status state;
};

/// Replaces the file at `path` with `bytes`, whole or not at all.
Status writeFile(const std::string &path, std::span<const std::byte> bytes);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_OUTPUTFILE_H
