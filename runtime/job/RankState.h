// Moves one rank's weights and optimizer state to and from the disk.

#ifndef RADDLE_RUNTIME_JOB_RANKSTATE_H
#define RADDLE_RUNTIME_JOB_RANKSTATE_H

#include "runtime/checkpoint/ShardWriter.h"
#include "runtime/exec/Executor.h"
#include "runtime/job/SupervisorLink.h"
#include "runtime/job/TrainingProtocol.h"

#include <atomic>

namespace raddle::runtime {

class RankState {
public:
  using Clock = std::chrono::steady_clock;

  /// The arguments must outlive it.
  RankState(const format::PlanFile &plan, int rank, Executor &executor,
            const SupervisorLink &link);

  /// Fills the variables of a new executor, from the assignment's checkpoint or
  /// else with the plan's first values.
  Status load(const Assignment &assignment);

  /// Copies the state, which has stood still since `stallStart`. The shard is
  /// written, and reported to the supervisor, in the background.
  Status save(const std::string &staging, int64_t step,
              Clock::time_point stallStart);
  bool isSaving() const { return isWriting; }

private:
  struct SavedVariable {
    int index;
    /// Its values in the last save.
    std::span<const std::byte> copy;
  };

  Status loadFirstValues(const std::string &weightsPath);
  Status loadCheckpoint(const std::string &path);
  checkpoint::Piece pieceOf(int variable) const;
  const format::StateTensor &tensorOf(int variable) const;
  Status checkCopiesAreFinite() const;

  const format::PlanFile &plan;
  int rank;
  Executor &executor;
  const SupervisorLink &link;
  std::vector<SavedVariable> saved;
  double stallSeconds = 0;
  std::atomic<bool> isWriting = false;
  /// Its thread uses the other members, so it is destroyed first.
  std::optional<checkpoint::ShardWriter> writer;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RANKSTATE_H
