// Counts the parts of a snapshot, and the answers of the hosts.

#include "runtime/job/recovery/SnapshotKeeper.h"

namespace raddle::runtime {

using Kind = Message::Kind;

void SnapshotKeeper::beginEpoch() {
  awaited.clear();
  partCounts.clear();
  lenderCount = 0;
  mirroring.reset();
}

void SnapshotKeeper::survey(int64_t trustedStep) {
  map.clear();
  for (const auto &[node, member] : crew.nodes()) {
    awaited.insert(node);
    crew.sendToNode(node, Message::of(Kind::Survey, trustedStep));
  }
}

Status SnapshotKeeper::onHoldings(const std::string &node,
                                  const std::vector<Holding> &holdings) {
  if (mirroring) {
    mirroring->excuse(node);
    advanceMirroring();
    return {};
  }
  map.add(node, holdings);
  awaited.erase(node);
  return awaited.empty() ? recovery.onSurveyed(map.listWhole()) : Status();
}

std::vector<std::string> SnapshotKeeper::listHosts() const {
  std::vector<std::string> hosts(crew.roster().slotCount());
  for (int slot = 0; slot < std::ssize(hosts); ++slot)
    hosts[slot] = crew.roster().seatOf(slot).node;
  return hosts;
}

void SnapshotKeeper::order(const SnapshotMap::Copies &copies,
                           Snapshot snapshot) {
  for (const auto &[ends, boxes] : copies) {
    const auto &[target, source] = ends;
    FetchOrder fetch = {crew.nodes().at(source).greeting.endpoint,
                        crew.roster().slotCount(), snapshot.generation,
                        snapshot.step};
    crew.sendToNode(target, Message::of(Kind::Fetch, fetch, packList(boxes)));
  }
}

Status SnapshotKeeper::deliver(const Recovery::Decision &decision) {
  Snapshot snapshot = {decision.step, decision.generation};
  SnapshotMap::Copies copies =
      map.planDelivery(snapshot, listHosts(), decision.holders);
  for (const auto &[ends, boxes] : copies)
    awaited.insert(ends.first);
  order(copies, snapshot);
  return awaited.empty() ? recovery.onDelivered(true) : Status();
}

Status SnapshotKeeper::onFetched(const std::string &node,
                                 const std::string &failure) {
  if (mirroring) {
    mirroring->onCopied(node, /*hasFailed=*/!failure.empty());
    advanceMirroring();
    return {};
  }
  if (auto entry = awaited.find(node); entry != awaited.end())
    awaited.erase(entry);
  return awaited.empty() || !failure.empty()
             ? recovery.onDelivered(failure.empty())
             : Status();
}

void SnapshotKeeper::onPartWritten(Snapshot snapshot) {
  if (++partCounts[snapshot] <
      (lenderCount != 0 ? lenderCount : crew.roster().slotCount()))
    return;
  partCounts.erase(snapshot);
  if (std::exchange(lenderCount, 0) != 0)
    recovery.onLent();
  else
    mirror(snapshot);
}

void SnapshotKeeper::mirror(Snapshot snapshot) {
  std::string spareHost;
  for (const auto &[node, member] : crew.nodes())
    if (crew.roster().slotsOn(node).empty() &&
        !crew.roster().quarantined.contains(node))
      spareHost = node;
  SnapshotMap::Copies copies = map.planMirrors(listHosts(), spareHost);
  mirroring.emplace(snapshot.step, copies);
  order(copies, snapshot);
  advanceMirroring();
}

void SnapshotKeeper::onIdleNodeLost(const std::string &node) {
  if (!mirroring)
    return;
  mirroring->excuse(node);
  advanceMirroring();
}

void SnapshotKeeper::advanceMirroring() {
  // A survey that trusts every step changes nothing, and is answered.
  for (const std::string &node : mirroring->takeDoubted())
    crew.sendToNode(node, Message::of(Kind::Survey, INT64_MAX));
  if (!mirroring->isKept())
    return;
  crew.broadcast(Message::of(Kind::Kept, mirroring->step()));
  mirroring.reset();
}

} // namespace raddle::runtime
