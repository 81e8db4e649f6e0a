// The fixed parts of a plan file: header, blobs, manifest, footer.

#ifndef RADDLE_RUNTIME_FORMAT_PLANLAYOUT_H
#define RADDLE_RUNTIME_FORMAT_PLANLAYOUT_H

#include <array>
#include <bit>
#include <cstdint>

namespace raddle::format {

static_assert(std::endian::native == std::endian::little,
              "plans and safetensors files are little-endian");

constexpr std::array<char, 8> kPlanMagic = {'\x89', 'R', 'A', 'D',
                                            'D',    'L', 'E', '\n'};
constexpr uint64_t kPlanVersion = 1;

constexpr uint64_t kBlobAlignmentBytes = 64;
constexpr uint64_t kPageBytes = 4096;
/// A blob of this size or more starts on a page.
constexpr uint64_t kLargeBlobBytes = 4 * kPageBytes;

struct PlanHeader {
  std::array<char, 8> magic = kPlanMagic;
  uint64_t version = kPlanVersion;
};

/// Ends the file, so that a plan is written in one pass and any truncation
/// shows.
struct PlanFooter {
  uint64_t manifestOffsetBytes = 0;
  uint64_t manifestSizeBytes = 0;
  uint64_t manifestChecksum = 0;
  std::array<char, 8> magic = kPlanMagic;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_PLANLAYOUT_H
