// Finds a rank's groups and links in a manifest.

#include "runtime/comm/Group.h"

#include "runtime/comm/ChannelDepths.h"

namespace raddle::runtime {

Neighbours::Neighbours(const format::Manifest &manifest, int rank) {
  for (int axis = 0; axis < manifest.mesh_size(); ++axis)
    groups.push_back(groupAlong(manifest, axis, rank));

  uint32_t stage = stageOf(manifest, rank);
  std::vector<size_t> outgoingCounts(manifest.programs_size());
  for (const auto &[channel, depth] : findChannelDepths(manifest)) {
    size_t place = outgoingCounts[channel.fromStage]++;
    bool isOutgoing = channel.fromStage == stage;
    if (!isOutgoing && channel.toStage != stage)
      continue;
    uint32_t other = isOutgoing ? channel.toStage : channel.fromStage;
    channels.push_back(
        {{counterpartOf(manifest, rank, other), channel.number, isOutgoing},
         place,
         depth});
  }
}

} // namespace raddle::runtime
