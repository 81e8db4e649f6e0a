// What makes a manifest valid, and how it lays out its ranks.

#ifndef RADDLE_RUNTIME_FORMAT_MANIFEST_H
#define RADDLE_RUNTIME_FORMAT_MANIFEST_H

#include "runtime/format/Plan.pb.h"
#include "runtime/format/Status.h"

namespace raddle::format {

/// Checks every index and enumerator, so that readers need not. Blobs must lie
/// within the first `blobsEndBytes` of the file.
Status validate(const Manifest &manifest, uint64_t blobsEndBytes);

int deviceCount(const Manifest &manifest);

/// The indices in `Manifest.blobs` of each form of the kernels.
std::vector<uint32_t> codeBlobsOf(const Manifest &manifest);

/// Such as 90 for "sm_90". Nothing if the chip's name has another form.
std::optional<int> computeCapabilityOf(const CudaCode &code);

/// Of a weight's blobs or recipes, the one for `rank`.
template <typename Parts> const auto &partOf(const Parts &parts, int rank) {
  return parts[parts.size() == 1 ? 0 : rank];
}

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_MANIFEST_H
