// Reads a plan file by mapping it.

#ifndef RADDLE_RUNTIME_FORMAT_PLANFILE_H
#define RADDLE_RUNTIME_FORMAT_PLANFILE_H

#include "runtime/format/Mapping.h"
#include "runtime/format/Plan.pb.h"

namespace raddle::format {

class PlanFile {
public:
  /// Checks the manifest and the code against their checksums, and validates
  /// the manifest. Reads no weights. Every error names the file.
  static Result<PlanFile> open(const std::string &path);
  /// The same for a file that is already open; errors call it `path`.
  static Result<PlanFile> open(FileDescriptor file, const std::string &path);

  const std::string &path() const { return shownPath; }
  const FileDescriptor &descriptor() const { return file; }
  const Manifest &manifest() const { return contents; }

  /// Aligned to 64 bytes, and valid while the plan is open.
  std::span<const std::byte> blob(uint32_t index) const;

  /// Frees the memory that holds `part` of a blob, until it is next read. Bytes
  /// from anywhere else are left alone.
  void evict(std::span<const std::byte> part) const;

  /// Checks every weight against its checksum.
  Status verifyWeights() const;

private:
  PlanFile() = default;
  Status readManifest();
  bool isIntact(uint32_t blobIndex) const;
  Error damaged(const std::string &symptom) const;

  std::string shownPath;
  FileDescriptor file;
  Mapping mapping;
  Manifest contents;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_PLANFILE_H
