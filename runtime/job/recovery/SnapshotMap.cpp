// A box crosses the network only if the host that needs it lacks it.

#include "runtime/job/recovery/SnapshotMap.h"

#include <algorithm>
#include <ranges>

namespace raddle::runtime {

void SnapshotMap::add(const std::string &host,
                      const std::vector<Holding> &holdings) {
  for (const Holding &holding : holdings)
    keepers[{holding.step, holding.generation}][holding.box].insert(host);
}

std::vector<Snapshot> SnapshotMap::listWhole() const {
  std::vector<Snapshot> whole;
  for (const auto &[snapshot, boxes] : keepers | std::views::reverse)
    if (boxes.size() == layout.boxes().size())
      whole.push_back(snapshot);
  return whole;
}

SnapshotMap::Copies
SnapshotMap::planDelivery(Snapshot snapshot,
                          const std::vector<std::string> &hosts,
                          const std::vector<bool> &holders) const {
  Copies copies;
  for (const auto &[box, sources] : keepers.at(snapshot)) {
    std::set<std::string> targets;
    for (const SnapshotLayout::Replica &replica : layout.boxes()[box].replicas)
      if (!holders[replica.rank] && !sources.contains(hosts[replica.rank]))
        targets.insert(hosts[replica.rank]);
    for (const std::string &target : targets)
      copies[{target, *sources.begin()}].push_back(box);
  }
  return copies;
}

SnapshotMap::Copies
SnapshotMap::planMirrors(const std::vector<std::string> &hosts,
                         const std::string &spareHost) const {
  Copies copies;
  std::set<std::string> ring(hosts.begin(), hosts.end());
  if (ring.size() == 1 && spareHost.empty())
    return copies;
  if (ring.size() == 1)
    ring.insert(spareHost);
  for (uint32_t box = 0; box < layout.boxes().size(); ++box) {
    const auto &replicas = layout.boxes()[box].replicas;
    const std::string &host = hosts[replicas.front().rank];
    if (std::ranges::any_of(replicas, [&](auto replica) {
          return hosts[replica.rank] != host;
        }))
      continue;
    auto buddy = ring.upper_bound(host);
    copies[{buddy == ring.end() ? *ring.begin() : *buddy, host}].push_back(box);
  }
  return copies;
}

} // namespace raddle::runtime
