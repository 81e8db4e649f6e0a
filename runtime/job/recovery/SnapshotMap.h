// Which hosts have which boxes of which snapshots, and what to copy where.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTMAP_H
#define RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTMAP_H

#include "runtime/job/TrainingReports.h"
#include "runtime/job/node/NodeProtocol.h"
#include "runtime/job/recovery/SnapshotLayout.h"

#include <map>
#include <set>

namespace raddle::runtime {

/// It talks to nobody. `hosts` arguments name the host of each slot.
class SnapshotMap {
public:
  /// The boxes to copy, by the host that takes them and the host that has them.
  using Copies =
      std::map<std::pair<std::string, std::string>, std::vector<uint32_t>>;

  /// `layout` must outlive it.
  explicit SnapshotMap(const SnapshotLayout &layout) : layout(layout) {}

  void clear() { keepers.clear(); }
  void add(const std::string &host, const std::vector<Holding> &holdings);

  /// Those of which every box is on some host, the newest first.
  std::vector<Snapshot> listWhole() const;
  /// What brings each slot that is no holder its part of a whole `snapshot`.
  Copies planDelivery(Snapshot snapshot, const std::vector<std::string> &hosts,
                      const std::vector<bool> &holders) const;
  /// What lets a snapshot that each host has written outlive any one of them.
  /// A host's buddy is the next that has slots, or else `spareHost`, if any.
  Copies planMirrors(const std::vector<std::string> &hosts,
                     const std::string &spareHost) const;

private:
  const SnapshotLayout &layout;
  /// By box, the hosts that have it.
  std::map<Snapshot, std::map<uint32_t, std::set<std::string>>> keepers;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTMAP_H
