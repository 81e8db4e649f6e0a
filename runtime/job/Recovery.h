// The state machine that takes a job from a fault back to training.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_H
#define RADDLE_RUNTIME_JOB_RECOVERY_H

#include "runtime/job/TrainingReports.h"

#include <chrono>
#include <map>
#include <vector>

namespace raddle::runtime {

/// It starts no process, sends no message and reads no clock but its host's.
///
///   Halting -> (Lending) -> Resuming -> Training
///
/// A fault in any phase raises the epoch, and leads back to Halting. The start
/// of a job is a recovery in which no rank has any state.
class Recovery {
public:
  /// The fault of one slot at one step that ends the job.
  static constexpr int kMaxRepeats = 4;

  struct Decision {
    RecoveryLevel level = RecoveryLevel::Weights;
    /// The ranks go on from the state after this step.
    int64_t step = 0;
    /// Of that step, for the ranks that roll forward to it.
    double gradientNorm = 0;
    /// That of the newest snapshot, or of the one that is being lent.
    int generation = 0;
    /// For each slot, whether it keeps its own state.
    std::vector<bool> holders;
  };

  class Host {
  public:
    virtual ~Host() = default;
    virtual std::chrono::steady_clock::time_point now() const = 0;

    /// Fills the empty slots, and has every rank stop and answer `onHalted`.
    virtual Status halt() = 0;
    /// Whether these slots together hold all the state, and can share it.
    virtual bool canLend(const std::vector<bool> &holders) const = 0;
    /// Has the holders make a snapshot, and answer `onSnapshot`.
    virtual void lend(const Decision &decision) = 0;
    /// The step of the newest good checkpoint, if there is one after `step`.
    virtual Result<std::optional<int64_t>>
    findCheckpointAfter(int64_t step) = 0;
    /// Has every rank take up that state, connect, and answer `onReady`.
    virtual void resume(const Decision &decision) = 0;

    /// Once for each step, and again if it is redone.
    virtual Status noteStep(const StepReport &report) = 0;
    virtual Status noteRecovered(const RecoveryReport &report) = 0;
  };

  Recovery(Host &host, int slots) : host(host), slots(slots) {}

  uint32_t epoch() const { return currentEpoch; }
  bool isTraining() const { return phase == Phase::Training; }

  /// The job begins after `step`.
  Status start(int64_t step);
  /// The worker in `slot` is gone, and all that it said has been handed in.
  /// With no slot, the ranks have lost each other.
  Status onFault(std::optional<int> slot, const std::string &cause);

  // These are facts, whatever the epoch in which they were sent.
  Status onStep(const StepReport &report);
  void onSnapshot(const SnapshotReport &part);

  // These are answers, and count only in the current epoch.
  Status onHalted(int slot, uint32_t epoch, const Standing &standing);
  Status onReady(uint32_t epoch);

private:
  enum class Phase : uint8_t { Halting, Lending, Resuming, Training };

  Status raiseEpoch();
  Status decide();
  /// Tries the levels that lose no state.
  bool decideToKeep(int64_t step);
  Status decideToReload();
  void resume();
  Status finish();

  Host &host;
  int slots;
  Phase phase = Phase::Halting;
  uint32_t currentEpoch = 0;
  std::map<int, Standing> standings;
  Decision decision;
  int readyCount = 0;

  /// The last step to commit, or the one that the ranks have gone back to.
  int64_t committedStep = 0;
  /// Known only for a step that has committed since the ranks last resumed.
  std::optional<double> gradientNorm;

  /// The newest that is whole. Ranks write only the other generation.
  std::optional<SnapshotReport> snapshot;
  /// By step, how many ranks have written their parts.
  std::map<int64_t, int> partCounts;

  /// Set from the first fault until the ranks are training again.
  std::optional<std::chrono::steady_clock::time_point> faultTime;
  std::map<std::pair<std::optional<int>, int64_t>, int> faultCounts;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_H
