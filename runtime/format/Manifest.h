// What makes a manifest valid, and how it lays out its ranks.

#ifndef RADDLE_RUNTIME_FORMAT_MANIFEST_H
#define RADDLE_RUNTIME_FORMAT_MANIFEST_H

#include "runtime/format/Plan.pb.h"
#include "runtime/format/Status.h"

#include <vector>

namespace raddle::format {

template <typename T> using List = google::protobuf::RepeatedPtrField<T>;

/// `Transfer.channel` is below this.
constexpr uint32_t kMaxChannels = 1 << 19;

/// Checks every index and enumerator, so that readers need not. Blobs must lie
/// within the first `blobsEndBytes` of the file.
Status validate(const Manifest &manifest, uint64_t blobsEndBytes);

int deviceCount(const Manifest &manifest);

inline int ranksPerStage(const Manifest &manifest) {
  return deviceCount(manifest) / manifest.programs_size();
}

inline int stageOf(const Manifest &manifest, int rank) {
  return rank / ranksPerStage(manifest);
}

inline const Program &programOf(const Manifest &manifest, int rank) {
  return manifest.programs(stageOf(manifest, rank));
}

/// The rank of `stage` that has the other coordinates of `rank`.
inline int counterpartOf(const Manifest &manifest, int rank, uint32_t stage) {
  int ranks = ranksPerStage(manifest);
  return static_cast<int>(stage) * ranks + rank % ranks;
}

/// The rank that holds the outputs of inference.
inline int outputRankOf(const Manifest &manifest) {
  return deviceCount(manifest) - ranksPerStage(manifest);
}

inline uint32_t microbatchCount(const Manifest &manifest) {
  return std::max(manifest.microbatches(), 1U);
}

/// Whether a checkpoint holds it.
inline bool isState(const Variable &variable) {
  return variable.kind() == Variable::TENSOR ||
         variable.kind() == Variable::FIRST_MOMENT ||
         variable.kind() == Variable::SECOND_MOMENT;
}

/// Whether the host must take part in a run while it goes on: to look at data,
/// or to call a plug-in.
bool needsHost(const Manifest &manifest);

/// The indices in `Manifest.weights` that its steps mention, in order.
std::vector<uint32_t> weightsUsedBy(const Program &program);

/// `number` is the `Transfer.channel` of its sends and receives.
struct StageChannel {
  uint32_t fromStage = 0;
  uint32_t toStage = 0;
  uint32_t number = 0;

  auto operator<=>(const StageChannel &) const = default;
};

/// The code for each kind of chip. Empty unless the plan is for CUDA.
std::vector<const CudaCode *> cudaCodesOf(const Manifest &manifest);

/// The indices in `Manifest.blobs` of each form of the kernels.
std::vector<uint32_t> codeBlobsOf(const Manifest &manifest);

/// Those, and the plug-ins.
std::vector<uint32_t> executableBlobsOf(const Manifest &manifest);

/// Such as 90 for "sm_90". Nothing if the chip's name has another form.
std::optional<int> computeCapabilityOf(const CudaCode &code);

/// Of a weight's blobs or recipes, the one for `rank`.
template <typename Parts> const auto &partOf(const Parts &parts, int rank) {
  return parts[parts.size() == 1 ? 0 : rank];
}

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_MANIFEST_H
