// Halts the ranks, and chooses the newest state that all of them can have.

#include "runtime/job/Recovery.h"

#include <algorithm>

namespace raddle::runtime {

Status Recovery::start(int64_t step) {
  committedStep = step;
  return raiseEpoch();
}

Status Recovery::onFault(std::optional<int> slot, const std::string &cause) {
  if (++faultCounts[{slot, committedStep}] == kMaxRepeats) {
    Error error(Code::PeerLost, "the same fault came ", kMaxRepeats,
                " times after step ", committedStep,
                ", so the job has given up: ", cause);
    return slot ? error.blame(*slot) : error;
  }
  if (!faultTime)
    faultTime = host.now();
  return raiseEpoch();
}

Status Recovery::raiseEpoch() {
  ++currentEpoch;
  phase = Phase::Halting;
  standings.clear();
  return host.halt();
}

Status Recovery::onStep(const StepReport &report) {
  if (report.step <= committedStep)
    return {};
  // It took every rank, though their answers may not have been read yet.
  if (phase == Phase::Resuming)
    RADDLE_TRY(finish());
  committedStep = report.step;
  gradientNorm = report.gradientNorm;
  return host.noteStep(report);
}

void Recovery::onSnapshot(const SnapshotReport &part) {
  if (++partCounts[part.step] < part.parts)
    return;
  partCounts.erase(part.step);
  snapshot = part;
  if (phase == Phase::Lending)
    resume();
}

Status Recovery::onHalted(int slot, uint32_t epoch, const Standing &standing) {
  if (epoch != currentEpoch)
    return {};
  standings[slot] = standing;
  if (std::ssize(standings) < slots)
    return {};
  // Only now has every earlier step been reported.
  for (const auto &[rank, each] : standings)
    RADDLE_TRY(onStep(each.lastCommit));
  return decide();
}

Status Recovery::decide() {
  partCounts.clear();
  decision = {.generation = snapshot ? snapshot->generation : 0};
  if (!decideToKeep(committedStep) && !decideToKeep(committedStep - 1))
    RADDLE_TRY(decideToReload());

  if (decision.level == RecoveryLevel::Replica &&
      !(snapshot && snapshot->step == decision.step)) {
    phase = Phase::Lending;
    decision.generation ^= 1;
    host.lend(decision);
  } else {
    resume();
  }
  return {};
}

bool Recovery::decideToKeep(int64_t step) {
  bool isNormKnown = step == committedStep && gradientNorm;
  std::vector<bool> holders(slots);
  for (const auto &[slot, standing] : standings)
    holders[slot] =
        standing.step == step ||
        (standing.step == step - 1 && standing.canRollForward && isNormKnown);
  auto count = std::ranges::count(holders, true);
  if (count < slots && (count == 0 || !host.canLend(holders)))
    return false;
  decision.level =
      count == slots ? RecoveryLevel::Rebuild : RecoveryLevel::Replica;
  decision.step = step;
  decision.gradientNorm = gradientNorm.value_or(0);
  decision.holders = std::move(holders);
  return true;
}

Status Recovery::decideToReload() {
  RADDLE_ASSIGN(std::optional<int64_t> saved,
                host.findCheckpointAfter(snapshot ? snapshot->step : -1));
  decision.level = saved      ? RecoveryLevel::Checkpoint
                   : snapshot ? RecoveryLevel::Snapshot
                              : RecoveryLevel::Weights;
  decision.step = saved.value_or(snapshot ? snapshot->step : 0);
  decision.holders.assign(slots, false);
  return {};
}

void Recovery::resume() {
  phase = Phase::Resuming;
  readyCount = 0;
  committedStep = decision.step;
  gradientNorm.reset();
  host.resume(decision);
}

Status Recovery::onReady(uint32_t epoch) {
  if (epoch != currentEpoch || phase != Phase::Resuming || ++readyCount < slots)
    return {};
  return finish();
}

Status Recovery::finish() {
  phase = Phase::Training;
  if (!faultTime)
    return {};
  std::chrono::duration<double> taken =
      host.now() - *std::exchange(faultTime, std::nullopt);
  return host.noteRecovered({decision.level, decision.step, taken.count()});
}

} // namespace raddle::runtime
