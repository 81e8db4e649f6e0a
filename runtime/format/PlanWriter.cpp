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
  Fingerprint key = fingerprint(bytes);
  if (auto found = blobIndices.find(key); found != blobIndices.end())
    return found->second;

  RADDLE_TRY(file.padTo(bytes.size() >= kLargeBlobBytes ? kPageBytes
                                                        : kBlobAlignmentBytes));
  Blob blob;
  blob.set_offset_bytes(file.sizeBytes());
  blob.set_size_bytes(bytes.size());
  blob.set_checksum(checksum(bytes));
  RADDLE_TRY(file.write(bytes));
  blobs.push_back(std::move(blob));
  return blobIndices[key] = blobs.size() - 1;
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
