// Checks a plan file on the way in.

#include "runtime/format/PlanFile.h"

#include "runtime/format/Checksum.h"
#include "runtime/format/Manifest.h"
#include "runtime/format/PlanLayout.h"

#include <climits>
#include <cstring>

namespace raddle::format {

Result<PlanFile> PlanFile::open(const std::string &path) {
  RADDLE_ASSIGN(FileDescriptor file, FileDescriptor::openForReading(path));
  return open(std::move(file), path);
}

Result<PlanFile> PlanFile::open(FileDescriptor file, const std::string &path) {
  Result<Mapping> mapping = Mapping::ofFile(file);
  if (!mapping.ok())
    return mapping.error().within(path);
  PlanFile plan;
  plan.shownPath = path;
  plan.file = std::move(file);
  plan.mapping = *std::move(mapping);
  RADDLE_TRY(plan.readManifest());
  for (uint32_t blob : codeBlobsOf(plan.contents))
    if (!plan.isIntact(blob))
      return plan.damaged("damaged: its code fails its checksum");
  return plan;
}

Status PlanFile::readManifest() {
  std::span<const std::byte> bytes = mapping.bytes();
  PlanHeader header;
  if (bytes.size() < kPlanMagic.size() ||
      std::memcmp(bytes.data(), kPlanMagic.data(), kPlanMagic.size()) != 0)
    return Error(Code::Corrupt, shownPath,
                 " is not a Raddle plan; make one with "
                 "`raddle translate MODEL -o PLAN`");
  if (bytes.size() < sizeof(PlanHeader) + sizeof(PlanFooter))
    return damaged("truncated");
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.version != kPlanVersion)
    return Error(Code::Unsupported, shownPath, " has plan format version ",
                 header.version, ", but this Raddle reads version ",
                 kPlanVersion,
                 "; upgrade Raddle, or translate the model again");

  PlanFooter footer;
  uint64_t footerOffsetBytes = bytes.size() - sizeof(footer);
  std::memcpy(&footer, bytes.data() + footerOffsetBytes, sizeof(footer));
  if (footer.magic != kPlanMagic)
    return damaged("truncated, or its end is damaged");
  if (footer.manifestOffsetBytes > footerOffsetBytes ||
      footer.manifestSizeBytes !=
          footerOffsetBytes - footer.manifestOffsetBytes ||
      footer.manifestSizeBytes > INT_MAX)
    return damaged("damaged: its size is not the size it was written with");

  auto encoded =
      bytes.subspan(footer.manifestOffsetBytes, footer.manifestSizeBytes);
  if (checksum(encoded) != footer.manifestChecksum)
    return damaged("damaged: its manifest fails its checksum");
  if (!contents.ParseFromArray(encoded.data(),
                               static_cast<int>(encoded.size())))
    return damaged("damaged: its manifest cannot be parsed");
  if (Status valid = validate(contents, footer.manifestOffsetBytes);
      !valid.ok())
    return damaged("invalid: " + valid.error().message());
  return {};
}

std::span<const std::byte> PlanFile::blob(uint32_t index) const {
  const Blob &blob = contents.blobs(static_cast<int>(index));
  return mapping.bytes().subspan(blob.offset_bytes(), blob.size_bytes());
}

void PlanFile::evict(std::span<const std::byte> part) const {
  if (reinterpret_cast<uintptr_t>(part.data()) -
          reinterpret_cast<uintptr_t>(mapping.data()) <
      mapping.sizeBytes())
    mapping.evict(part);
}

Status PlanFile::verifyWeights() const {
  for (const Weight &weight : contents.weights()) {
    for (uint32_t index : weight.blobs()) {
      if (!isIntact(index))
        return damaged(joinText("damaged: the weight '", weight.name(),
                                "' fails its checksum"));
      mapping.evict(blob(index));
    }
  }
  return {};
}

bool PlanFile::isIntact(uint32_t blobIndex) const {
  return checksum(blob(blobIndex)) ==
         contents.blobs(static_cast<int>(blobIndex)).checksum();
}

Error PlanFile::damaged(const std::string &symptom) const {
  return Error(Code::Corrupt, shownPath, " is ", symptom,
               "; copy it again, or translate the model again");
}

} // namespace raddle::format
