// A worker is blamed for what it fails to do itself, never for waiting.

#include "runtime/job/recovery/Watchdog.h"

#include <algorithm>
#include <cmath>

namespace raddle::runtime {

using Activity = Pulse::Activity;

void Watchdog::pass(double seconds) {
  constexpr double kLongestGapSeconds = 0.1;
  now += std::min(seconds, kLongestGapSeconds);
}

void Watchdog::watch(int worker) {
  records[worker] = {.heardAt = now, .workedAt = now, .progressedAt = now};
}

void Watchdog::hear(int worker, const Pulse &pulse) {
  Record &record = records.at(worker);
  record.heardAt = now;
  if (pulse.workSeconds != record.pulse.workSeconds)
    record.workedAt = now;
  bool hasProgressed = pulse.progress != record.pulse.progress;
  if (hasProgressed)
    record.progressedAt = now;
  if (hasProgressed || pulse.activity != Activity::Working)
    record.workSecondsThen = pulse.workSeconds;
  record.pulse = pulse;
}

void Watchdog::noteStep(double seconds) {
  longestStepSeconds = std::max(longestStepSeconds.value_or(0), seconds);
}

std::optional<Watchdog::Verdict> Watchdog::examine(bool isTraining) const {
  for (const auto &[worker, record] : records)
    if (std::string hang = findHang(worker, record, isTraining); !hang.empty())
      return Verdict{worker, hang + describeRanks(worker)};
  double limitSeconds =
      isTraining ? timeoutSeconds : std::max(timeoutSeconds, kPatientSeconds);
  if (!isDeadlocked(limitSeconds))
    return std::nullopt;
  return Verdict{std::nullopt,
                 joinText("the ranks have waited for each other for ",
                          limitSeconds, " s", describeRanks(std::nullopt))};
}

std::string Watchdog::findHang(int worker, const Record &record,
                               bool isTraining) const {
  bool isSilent = now - record.heardAt > timeoutSeconds;
  if (isSilent || record.heardAt - record.workedAt > timeoutSeconds) {
    if (now - record.workedAt < kPatientSeconds && isExcused(worker))
      return {};
    return joinText(isSilent ? "stopped answering"
                             : "is stuck: it answers, but its loop has not run",
                    " for ", timeoutSeconds, " s");
  }
  // Unlike the time on the wall, this does not grow on a busy machine.
  double spentSeconds = record.pulse.workSeconds - record.workSecondsThen;
  double limitSeconds =
      isTraining ? kLongestKernelSteps * longestStepSeconds.value_or(INFINITY)
                 : kPatientSeconds;
  if (spentSeconds > std::max(timeoutSeconds, limitSeconds))
    return joinText("is stuck: it has computed for ", spentSeconds,
                    " s with no progress");
  return {};
}

bool Watchdog::isDeadlocked(double limitSeconds) const {
  bool isAnyAwaitingPeer = false;
  double lastProgress = 0;
  // A rank that has fallen silent since is a suspect instead.
  double allHeardAt = now;
  for (const auto &[worker, record] : records) {
    if (record.pulse.activity == Activity::Working)
      return false;
    isAnyAwaitingPeer |= record.pulse.activity == Activity::AwaitingPeer;
    lastProgress = std::max(lastProgress, record.progressedAt);
    allHeardAt = std::min({allHeardAt, record.heardAt, record.workedAt});
  }
  return isAnyAwaitingPeer && allHeardAt - lastProgress > limitSeconds;
}

std::string Watchdog::describeRanks(std::optional<int> suspect) const {
  constexpr int kMostRanks = 8;
  std::string text;
  if (suspect)
    text = "; when last heard, it " + records.at(*suspect).pulse.describe();
  for (const auto &[worker, record] : records)
    if (worker < kMostRanks && worker != suspect)
      text += joinText("; rank ", worker, " ", record.pulse.describe());
  return text;
}

} // namespace raddle::runtime
