// Writes a plan file in one pass.

#ifndef RADDLE_RUNTIME_FORMAT_PLANWRITER_H
#define RADDLE_RUNTIME_FORMAT_PLANWRITER_H

#include "runtime/format/Checksum.h"
#include "runtime/format/OutputFile.h"
#include "runtime/format/Plan.pb.h"
#include "runtime/format/Recipe.h"

#include <map>
#include <vector>

namespace raddle::format {

/// Keeps no blob in memory. The same calls always give the same bytes, and
/// nothing appears at the path unless `finish` succeeds.
class PlanWriter {
public:
  static Result<PlanWriter> create(const std::string &path);

  /// Returns the index of `bytes` in `Manifest.blobs`. Equal blobs share one.
  Result<uint32_t> appendBlob(std::span<const std::byte> bytes);
  /// The same for what `recipe` makes, a piece at a time.
  Result<uint32_t> appendBlob(const Recipe &recipe);

  /// Fills in `manifest.blobs`, validates the manifest and commits the file.
  Status finish(Manifest manifest);

private:
  explicit PlanWriter(OutputFile file) : file(std::move(file)) {}

  Result<uint32_t>
  appendPieces(uint64_t sizeBytes,
               const std::function<Status(const ByteSink &)> &produce);

  OutputFile file;
  std::vector<Blob> blobs;
  std::map<Fingerprint, uint32_t> blobIndices;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_PLANWRITER_H
