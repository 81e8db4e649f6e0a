// What the supervisor and the ranks of a training job tell each other.
//
//   supervisor                   each rank
//   Train (Assignment)      ->   takes its slot, with no state yet
//
// Then, in each epoch:
//   Halt (the last logged)  ->   leaves whatever it was doing
//                           <-   the later Stepped and Evaluated that it has
//                           <-   Halted (Standing)
//   Lend (Order, sharers)   ->   makes a snapshot for those that lack a state
//   Resume (Order, sharers, ->   finds its state
//           path)
//                           <->  Address
//                           <-   Ready, and runs the steps by itself
//                           <-   Stepped, Evaluated (rank 0 only); Spans
//                           <-   Digested (AuditRound, Digest...)
//                           <-   Mismatch (the step), if a replay differed
//                           <-   Snapshotted (SnapshotReport)
//   Kept (its step)         ->   may overwrite the snapshot before that one
//                           <-   SaveDue (Progress), and waits
//   Save (the staging path) ->   copies its state, and goes on
//                           <-   ShardWritten (ShardReport), or ShardFailed
//                           <-   Done (Outcome); or Stalled, if it lost a peer
//
// At any time:
//   Stop                    ->   votes to stop
//   Intervals               ->   votes for saves by them
//                           <-   Alive (Pulse); Signed (Signature...)
//                           <-   Notice; Failed

#ifndef RADDLE_RUNTIME_JOB_TRAININGPROTOCOL_H
#define RADDLE_RUNTIME_JOB_TRAININGPROTOCOL_H

#include "runtime/checkpoint/Manifest.h"
#include "runtime/job/Channel.h"
#include "runtime/job/TrainOptions.h"
#include "runtime/job/TrainingReports.h"

namespace raddle::runtime {

/// Where a worker stands in the job, and on its host.
struct Placement {
  int rank = 0;
  /// Of the plan's layout that the job runs.
  int layoutDevices = 0;
  int device = 0;
  int hostDevices = 0;
};

/// With the plan, it determines all that the ranks compute.
struct Assignment {
  TrainOptions options;
  checkpoint::Progress start;

  checkpoint::Progress progressAfter(int64_t step) const;

  Message encode(const Placement &placement) const;
  static Result<std::pair<Placement, Assignment>>
  decode(const Message &message);
};

/// How one rank comes by the state after `step`, and what is left to do there.
struct Order {
  RecoveryLevel level = RecoveryLevel::Weights;
  int64_t step = 0;
  /// It has that state, or rolls forward to it with `gradientNorm`.
  bool keepsState = false;
  double gradientNorm = 0;
  /// That of the newest snapshot, or of the one to lend.
  int generation = 0;

  int64_t savedStep = 0;
  /// A save was abandoned, and this state stands in for it.
  bool owesSave = false;
  int64_t evaluatedStep = -1;
  bool traces = false;
  /// The job began at `step`, so nothing that is due there is left to do.
  bool isAtStart = false;
  /// No ranks of the job have connected before.
  bool isFirst = false;
  /// A snapshot counts only once the supervisor has said `Kept`.
  bool awaitsKept = false;
};

/// What `Lend` and `Resume` carry.
struct Briefing {
  Order order;
  /// The ranks of this host that share the work of a snapshot, sorted.
  std::vector<int> sharers;
  std::string checkpointPath;

  Message encode(Message::Kind kind) const;
  static Briefing decode(const Message &message);
};

struct ShardReport {
  checkpoint::Shard shard;
  /// How long the rank stood still for this save.
  double stallSeconds = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGPROTOCOL_H
