// The supervisor's part in the snapshots of a job.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTKEEPER_H
#define RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTKEEPER_H

#include "runtime/job/node/Crew.h"
#include "runtime/job/recovery/MirrorRound.h"
#include "runtime/job/recovery/Recovery.h"

namespace raddle::runtime {

/// It orders the agents and the holders about, and gives `recovery` their
/// answers. All that it is told must be of the current epoch.
class SnapshotKeeper {
public:
  /// The references must outlive it.
  SnapshotKeeper(const SnapshotLayout &layout, Crew &crew, Recovery &recovery)
      : crew(crew), recovery(recovery), map(layout) {}

  /// Forgets what was under way.
  void beginEpoch();

  // As in `Recovery::Host`.
  void survey(int64_t trustedStep);
  void expectLoan(int holderCount) { lenderCount = holderCount; }
  Status deliver(const Recovery::Decision &decision);

  Status onHoldings(const std::string &node,
                    const std::vector<Holding> &holdings);
  /// The host has copied what it was asked to, unless there is a `failure`.
  Status onFetched(const std::string &node, const std::string &failure);
  void onPartWritten(Snapshot snapshot);
  /// While the ranks train, a host with no slots is gone.
  void onIdleNodeLost(const std::string &node);

private:
  std::vector<std::string> listHosts() const;
  void order(const SnapshotMap::Copies &copies, Snapshot snapshot);
  void mirror(Snapshot snapshot);
  void advanceMirroring();

  Crew &crew;
  Recovery &recovery;
  SnapshotMap map;

  /// The hosts that owe an answer to a survey or a delivery, once for each.
  std::multiset<std::string> awaited;
  /// Not 0 while a snapshot is being lent.
  int lenderCount = 0;
  std::map<Snapshot, int> partCounts;
  /// Set while a snapshot is on its way to the buddies.
  std::optional<MirrorRound> mirroring;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTKEEPER_H
