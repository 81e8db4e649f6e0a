// Halts the ranks, and chooses the newest state that all of them can have.

#include "runtime/job/recovery/Recovery.h"

#include <algorithm>

namespace raddle::runtime {

/// After this many, the hosts' memory is given up for the checkpoint.
constexpr int kMaxFailedDeliveries = 2;

Status Recovery::raiseEpoch() {
  if (phase == Phase::Training && !state.faultTime)
    state.faultTime = host.now();
  ++state.epoch;
  phase = Phase::Halting;
  standings.clear();
  hasLent = false;
  return host.halt(state.loggedStep);
}

static Error giveUp(int64_t step, const std::string &cause) {
  return Error(Code::PeerLost, "the same fault came ", Recovery::kMaxRepeats,
               " times after step ", step,
               ", so the job has given up: ", cause);
}

Status Recovery::onFault(std::optional<int> slot, const std::string &cause) {
  int count = ++faultCounts[{state.loggedStep, slot}];
  if (count == kMaxRepeats)
    return slot ? giveUp(state.loggedStep, cause).blame(*slot)
                : giveUp(state.loggedStep, cause);
  if (slot && count == kMaxRepeats - 1)
    host.retire(*slot);
  if (!state.faultTime)
    state.faultTime = host.now();
  return raiseEpoch();
}

Status Recovery::onCorruption(int64_t trustedStep, const std::string &cause) {
  // Several ranks may report the same one.
  if (lastTrustedStep && *lastTrustedStep <= trustedStep)
    return {};
  lastTrustedStep = trustedStep;
  if (++corruptionCounts[trustedStep] == kMaxRepeats)
    return giveUp(trustedStep, cause);
  return raiseEpoch();
}

Status Recovery::onStep(const StepReport &report) {
  if (report.step != state.loggedStep + 1)
    return {};
  // It took every rank, though their answers may not have been read yet.
  if (phase == Phase::Resuming)
    RADDLE_TRY(finish());
  state.loggedStep = report.step;
  lastCommit = report;
  if (!faultCounts.empty() && report.step > faultCounts.rbegin()->first.first)
    faultCounts.clear();
  return host.noteStep(report);
}

Status Recovery::onHalted(int slot, const Standing &standing) {
  standings[slot] = standing;
  if (std::ssize(standings) < slots)
    return {};
  // Only now has every earlier step been reported.
  for (const auto &[rank, each] : standings) {
    RADDLE_TRY(onStep(each.lastCommit));
    if (each.lastCommit.step > (lastCommit ? lastCommit->step : 0))
      lastCommit = each.lastCommit;
  }
  survey();
  return {};
}

int64_t Recovery::newestStep() const {
  int64_t step = std::max(state.loggedStep, lastCommit ? lastCommit->step : 0);
  for (const auto &[rank, standing] : standings)
    step = std::max(step, standing.step.value_or(0));
  return step;
}

void Recovery::survey() {
  phase = Phase::Surveying;
  host.survey(lastTrustedStep.value_or(INT64_MAX));
}

const Snapshot *Recovery::findSnapshot(int64_t step) const {
  auto found = std::ranges::find(snapshots, step, &Snapshot::step);
  return found == snapshots.end() ? nullptr : &*found;
}

Status Recovery::onSurveyed(std::vector<Snapshot> whole) {
  snapshots = std::move(whole);
  if (failedDeliveries >= kMaxFailedDeliveries) {
    snapshots.clear();
    hasLent = true;
  }
  decision = {.generation =
                  snapshots.empty() ? 0 : snapshots.front().generation};
  bool keeps = !lastTrustedStep &&
               (decideToKeep(newestStep()) || decideToKeep(newestStep() - 1));
  if (!keeps)
    RADDLE_TRY(decideToReload());

  bool needsSnapshot = decision.level == RecoveryLevel::Replica ||
                       decision.level == RecoveryLevel::Snapshot;
  if (const Snapshot *snapshot = findSnapshot(decision.step)) {
    decision.generation = snapshot->generation;
  } else if (keeps && !hasLent && (needsSnapshot || host.hasLeavers())) {
    phase = Phase::Lending;
    decision.generation ^= 1;
    host.lend(decision);
    return {};
  }
  if (host.hasLeavers()) {
    host.dismissLeavers();
    return raiseEpoch();
  }
  if (!needsSnapshot)
    return onDelivered(true);
  phase = Phase::Delivering;
  return host.deliver(decision);
}

bool Recovery::decideToKeep(int64_t step) {
  bool isNormKnown = lastCommit && lastCommit->step == step;
  std::vector<bool> holders(slots);
  for (const auto &[slot, standing] : standings)
    holders[slot] =
        standing.step == step ||
        (standing.step == step - 1 && standing.canRollForward && isNormKnown);
  auto count = std::ranges::count(holders, true);
  bool areCovered = count != 0 && host.canLend(holders);
  if (count < slots && !(count != 0 && findSnapshot(step)) &&
      (hasLent || !areCovered))
    return false;
  decision.level = count == slots ? RecoveryLevel::Rebuild
                   : areCovered   ? RecoveryLevel::Replica
                                  : RecoveryLevel::Snapshot;
  decision.step = step;
  decision.gradientNorm = isNormKnown ? lastCommit->gradientNorm : 0;
  decision.holders = std::move(holders);
  return true;
}

Status Recovery::decideToReload() {
  int64_t snapshotStep = snapshots.empty() ? -1 : snapshots.front().step;
  RADDLE_ASSIGN(std::optional<int64_t> saved,
                host.findCheckpointAfter(snapshotStep));
  decision.level = saved               ? RecoveryLevel::Checkpoint
                   : snapshots.empty() ? RecoveryLevel::Weights
                                       : RecoveryLevel::Snapshot;
  decision.step = saved.value_or(std::max<int64_t>(snapshotStep, 0));
  decision.holders.assign(slots, false);
  return {};
}

void Recovery::onLent() {
  hasLent = true;
  // Those that had to have rolled forward.
  for (auto &[slot, standing] : standings)
    if (decision.holders[slot])
      standing = {decision.step};
  survey();
}

Status Recovery::onDelivered(bool hasArrived) {
  if (!hasArrived) {
    ++failedDeliveries;
    return raiseEpoch();
  }
  phase = Phase::Resuming;
  readyCount = 0;
  state.loggedStep = decision.step;
  lastCommit.reset();
  lastTrustedStep.reset();
  failedDeliveries = 0;
  host.resume(decision);
  return {};
}

Status Recovery::onReady() {
  return phase == Phase::Resuming && ++readyCount == slots ? finish()
                                                           : Status();
}

Status Recovery::finish() {
  phase = Phase::Training;
  if (!state.faultTime)
    return {};
  std::chrono::duration<double> taken =
      host.now() - *std::exchange(state.faultTime, std::nullopt);
  return host.noteRecovered(
      {decision.level, decision.step, taken.count(), slots});
}

} // namespace raddle::runtime
