// The state machine that takes a job from a fault back to training.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_RECOVERY_H
#define RADDLE_RUNTIME_JOB_RECOVERY_RECOVERY_H

#include "runtime/job/TrainingReports.h"

#include <chrono>
#include <map>
#include <vector>

namespace raddle::runtime {

/// It starts no process, sends no message and reads no clock but its host's.
///
///   Halting -> Surveying -> (Delivering) -> Resuming -> Training
///                 ^  v
///                Lending
///
/// A fault in any phase raises the epoch, and leads back to Halting. The start
/// of a job is a recovery in which no rank has any state.
class Recovery {
public:
  using Clock = std::chrono::steady_clock;

  /// The fault of one slot at one step that ends the job. At the one before,
  /// the slot's device is given up if it can be spared.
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
    virtual Clock::time_point now() const = 0;

    /// Fills the empty slots, and has every rank stop, report the steps after
    /// `loggedStep` that it knows of, and answer `onHalted`.
    virtual Status halt(int64_t loggedStep) = 0;
    /// Drops the snapshots after `trustedStep`, and answers `onSurveyed`.
    virtual void survey(int64_t trustedStep) = 0;
    /// Whether these slots together hold all the state.
    virtual bool canLend(const std::vector<bool> &holders) const = 0;
    /// Has the holders make a snapshot, and answers `onLent`.
    virtual void lend(const Decision &decision) = 0;
    /// The step of the newest good checkpoint, if there is one after `step`.
    virtual Result<std::optional<int64_t>>
    findCheckpointAfter(int64_t step) = 0;
    /// Brings the snapshot to those that need it, and answers `onDelivered`.
    virtual Status deliver(const Decision &decision) = 0;
    /// Has every rank take up that state, connect, and answer `onReady`.
    virtual void resume(const Decision &decision) = 0;

    /// Whether some workers are to be replaced, once their state is safe.
    virtual bool hasLeavers() const = 0;
    virtual void dismissLeavers() = 0;
    /// Stops using the slot's device, if the job can do without.
    virtual void retire(int slot) = 0;

    /// Once for each step, and again if it is redone.
    virtual Status noteStep(const StepReport &report) = 0;
    virtual Status noteRecovered(const RecoveryReport &report) = 0;
  };

  /// What a job brings along from an earlier layout or coordinator.
  struct Past {
    int64_t loggedStep = 0;
    uint32_t epoch = 0;
    /// Set from the first fault until the ranks are training again.
    std::optional<Clock::time_point> faultTime;
  };

  Recovery(Host &host, int slots, const Past &past)
      : host(host), slots(slots), state(past) {}

  const Past &past() const { return state; }
  uint32_t epoch() const { return state.epoch; }
  bool isTraining() const { return phase == Phase::Training; }

  /// Starts the job, or halts it for a reason that is no fault.
  Status raiseEpoch();

  // These are facts, whatever the epoch in which they arose.

  /// The worker in `slot` is gone. With no slot, the ranks have lost each
  /// other.
  Status onFault(std::optional<int> slot, const std::string &cause);
  /// No state after `trustedStep` is kept, not even that of the other ranks:
  /// they have summed the wrong gradients too.
  Status onCorruption(int64_t trustedStep, const std::string &cause);
  /// Ignores all but the next step.
  Status onStep(const StepReport &report);

  // These are answers, and must be of the current epoch.
  Status onHalted(int slot, const Standing &standing);
  /// `whole` has the newest first.
  Status onSurveyed(std::vector<Snapshot> whole);
  void onLent();
  Status onDelivered(bool hasArrived);
  Status onReady();

private:
  enum class Phase : uint8_t {
    Halting,
    Surveying,
    Lending,
    Delivering,
    Resuming,
    Training
  };

  /// The last step that the log or any rank has.
  int64_t newestStep() const;
  void survey();
  /// Tries the levels that lose no state.
  bool decideToKeep(int64_t step);
  Status decideToReload();
  const Snapshot *findSnapshot(int64_t step) const;
  Status finish();

  Host &host;
  int slots;
  Past state;
  Phase phase = Phase::Halting;

  // Of this epoch.
  std::map<int, Standing> standings;
  std::vector<Snapshot> snapshots;
  bool hasLent = false;
  Decision decision;
  int readyCount = 0;

  // Since the ranks last resumed.
  /// The newest step that is known to have committed.
  std::optional<StepReport> lastCommit;
  std::optional<int64_t> lastTrustedStep;
  int failedDeliveries = 0;

  /// By step and slot, until the job gets past all of them.
  std::map<std::pair<int64_t, std::optional<int>>, int> faultCounts;
  /// By the last step that was trusted.
  std::map<int64_t, int> corruptionCounts;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_RECOVERY_H
