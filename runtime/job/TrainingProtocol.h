// What the supervisor and the ranks of a training job tell each other.
//
//   supervisor                   each rank
//   Train (Assignment)      ->   takes its slot, with no state yet
//
// Then, in each epoch:
//   Halt                    ->   leaves whatever it was doing
//                           <-   Halted (Standing)
//   Lend (Order, holders)   ->   makes a snapshot for those that lack a state
//   Resume (Order, path)    ->   finds its state
//                           <->  Address
//                           <-   Ready, and runs the steps by itself
//                           <-   Stepped, Evaluated (rank 0 only); Spans
//                           <-   Snapshotted (SnapshotReport)
//                           <-   SaveDue (Progress), and waits
//   Save (the staging path) ->   copies its state, and goes on
//                           <-   ShardWritten (ShardReport), or ShardFailed
//                           <-   Done (Outcome); or Stalled, if it lost a peer
//
// At any time:
//   Stop                    ->   votes to stop
//                           <-   Alive (Pulse); Failed, which ends the job

#ifndef RADDLE_RUNTIME_JOB_TRAININGPROTOCOL_H
#define RADDLE_RUNTIME_JOB_TRAININGPROTOCOL_H

#include "runtime/checkpoint/Manifest.h"
#include "runtime/job/Channel.h"
#include "runtime/job/TrainOptions.h"
#include "runtime/job/TrainingReports.h"

namespace raddle::runtime {

/// With the plan, it determines all that the ranks compute.
struct Assignment {
  TrainOptions options;
  checkpoint::Progress start;

  checkpoint::Progress progressAfter(int64_t step) const;

  Message encode(int rank) const;
  /// Also gives the rank.
  static Result<std::pair<int, Assignment>> decode(const Message &message);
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
};

struct ShardReport {
  checkpoint::Shard shard;
  /// How long the rank stood still for this save.
  double stallSeconds = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGPROTOCOL_H
