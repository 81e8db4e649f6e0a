// A rank is suspected only if it stands alone against a majority.

#include "runtime/job/recovery/Auditor.h"

#include <algorithm>

namespace raddle::runtime {

void Auditor::beginEpoch(int64_t step) {
  rounds.clear();
  verified = std::min(verified, step);
}

std::optional<Corruption> Auditor::hear(int slot, AuditRound round,
                                        const std::vector<Digest> &digests) {
  Tally &pending = rounds[round.number];
  for (const Digest &digest : digests)
    pending.ranks[digest.group][digest.hash].push_back(slot);
  if (++pending.reportCount < slots)
    return std::nullopt;

  Tally tally = std::move(rounds.extract(round.number).mapped());
  for (const auto &[group, camps] : tally.ranks) {
    if (camps.size() == 1)
      continue;
    std::vector<int> fewer = camps.begin()->second,
                     more = camps.rbegin()->second;
    if (fewer.size() > more.size())
      std::swap(fewer, more);
    Corruption corruption = {verified, round.step};
    if (camps.size() == 2 && fewer.size() == 1 && more.size() > 1)
      corruption.suspect = fewer.front();
    corruption.finding =
        corruption.suspect
            ? joinText("the state of rank ", fewer.front(),
                       " differs from that of its ", more.size(), " replicas")
            : joinText("the replicas on ranks ",
                       std::min(fewer.front(), more.front()), " and ",
                       std::max(fewer.front(), more.front()), " differ");
    corruption.finding += joinText(" after step ", round.step);
    return corruption;
  }
  verified = round.step;
  return std::nullopt;
}

} // namespace raddle::runtime
