// Lays out blobs and the manifest.

#include "runtime/format/PlanWriter.h"

#include "runtime/format/Manifest.h"
#include "runtime/format/PlanLayout.h"

namespace raddle::format {

Result<PlanWriter> PlanWriter::create(const std::string &path) {
  RADDLE_ASSIGN(OutputFile file, OutputFile::create(path));
  PlanHeader header;
  RADDLE_TRY(file.write(std::as_bytes(std::span(&header, 1))));
  return PlanWriter(std::move(file));
}

Result<uint32_t> PlanWriter::appendBlob(std::span<const std::byte> bytes) {
  return appendPieces(bytes.size(),
                      [&](const ByteSink &sink) { return sink(bytes); });
}

Result<uint32_t> PlanWriter::appendBlob(const Recipe &recipe) {
  return appendPieces(recipe.sizeBytes(), [&](const ByteSink &sink) {
    return recipe.stream(sink);
  });
}

Result<uint32_t> PlanWriter::appendPieces(
    uint64_t sizeBytes,
    const std::function<Status(const ByteSink &)> &produce) {
  uint64_t previousEndBytes = file.sizeBytes();
  RADDLE_TRY(file.padTo(sizeBytes >= kLargeBlobBytes ? kPageBytes
                                                     : kBlobAlignmentBytes));
  Blob blob;
  blob.set_offset_bytes(file.sizeBytes());
  blob.set_size_bytes(sizeBytes);
  Hasher hasher;
  RADDLE_TRY(produce([&](std::span<const std::byte> piece) {
    hasher.add(piece);
    return file.write(piece);
  }));
  blob.set_checksum(hasher.checksum());

  auto [entry, isNew] =
      blobIndices.try_emplace(hasher.fingerprint(), blobs.size());
  if (isNew)
    blobs.push_back(std::move(blob));
  else
    RADDLE_TRY(file.rewindTo(previousEndBytes));
  return entry->second;
}

Status PlanWriter::finish(Manifest manifest) {
  manifest.mutable_blobs()->Assign(blobs.begin(), blobs.end());
  if (Status valid = validate(manifest, file.sizeBytes()); !valid.ok())
    return Error(Code::Internal,
                 "the manifest is invalid: ", valid.error().message());

  // With no map fields, Protobuf always serialises a message the same way.
  std::string encoded;
  if (!manifest.SerializeToString(&encoded))
    return Error(Code::Unsupported, "the manifest is larger than 2 GiB");
  auto bytes = std::as_bytes(std::span(encoded));
  PlanFooter footer = {.manifestOffsetBytes = file.sizeBytes(),
                       .manifestSizeBytes = bytes.size(),
                       .manifestChecksum = checksum(bytes)};
  RADDLE_TRY(file.write(bytes));
  RADDLE_TRY(file.write(std::as_bytes(std::span(&footer, 1))));
  return file.commit();
}

} // namespace raddle::format
