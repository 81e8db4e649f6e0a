// When a snapshot counts as kept, so that the one before may be overwritten.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_MIRRORROUND_H
#define RADDLE_RUNTIME_JOB_RECOVERY_MIRRORROUND_H

#include "runtime/job/recovery/SnapshotMap.h"

namespace raddle::runtime {

/// The copies of one snapshot to the buddies. It talks to nobody.
///
/// A copy may fail because its source has just died, which leaves the snapshot
/// before as the only whole one. So the source must first be heard from again.
/// If it lives, the snapshot is kept with no mirror: it outlives the workers.
class MirrorRound {
public:
  MirrorRound(int64_t step, const SnapshotMap::Copies &copies);

  int64_t step() const { return snapshotStep; }
  bool isKept() const { return awaited.empty() && doubted.empty(); }

  void onCopied(const std::string &target, bool hasFailed);
  /// The hosts to ask for a sign of life now. None while a copy is under way.
  std::set<std::string> takeDoubted();
  /// The host has given that sign, or is gone and had no slots.
  void excuse(const std::string &host) { awaited.erase(host); }

private:
  int64_t snapshotStep;
  /// By the host that copies from them.
  std::map<std::string, std::set<std::string>> sources;
  /// The hosts that owe an answer, once for each.
  std::multiset<std::string> awaited;
  std::set<std::string> doubted;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_MIRRORROUND_H
