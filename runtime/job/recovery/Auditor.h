// Compares the replicas of the state, to find corruption that makes no noise.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_AUDITOR_H
#define RADDLE_RUNTIME_JOB_RECOVERY_AUDITOR_H

#include "runtime/job/TrainingReports.h"

#include <map>
#include <vector>

namespace raddle::runtime {

class Auditor {
public:
  /// The state after `step` is taken to be right.
  Auditor(int slots, int64_t step) : slots(slots), verified(step) {}

  /// The last step after which the replicas were equal.
  int64_t verifiedStep() const { return verified; }
  /// The ranks go on from the state after `step`.
  void beginEpoch(int64_t step);
  /// Finds nothing until every rank has reported the round.
  std::optional<Corruption> hear(int slot, AuditRound round,
                                 const std::vector<Digest> &digests);

private:
  struct Tally {
    int reportCount = 0;
    /// By group and hash.
    std::map<uint64_t, std::map<uint64_t, std::vector<int>>> ranks;
  };

  int slots;
  int64_t verified;
  std::map<int64_t, Tally> rounds;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_AUDITOR_H
