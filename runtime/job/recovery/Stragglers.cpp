// Scores each window from the heartbeats at its two ends.

#include "runtime/job/recovery/Stragglers.h"

#include <algorithm>
#include <span>

namespace raddle::runtime {

void Stragglers::beginEpoch() {
  std::ranges::fill(records, Record());
  windowSeconds = 0;
}

void Stragglers::hear(int slot, const Pulse &pulse) {
  Record &record = records[slot];
  record.last = {pulse.step, pulse.busySeconds};
  // It may be from before the job went back.
  if (pulse.step != 0 && (!record.first || record.first->step > pulse.step))
    record.first = record.last;
}

std::vector<Stragglers::Finding> Stragglers::noteStep(double seconds) {
  std::vector<Finding> findings;
  windowSeconds += seconds;
  if (ranksPerStage == 1 || windowSeconds < kWindowSeconds ||
      std::ranges::any_of(
          records,
          [](const Record &record) {
            return !record.first ||
                   record.last.step - record.first->step < kWindowSteps;
          }))
    return findings;
  for (int slot = 0; slot < std::ssize(records); slot += ranksPerStage)
    scoreStage(slot, findings);
  windowSeconds = 0;
  return findings;
}

void Stragglers::scoreStage(int firstSlot, std::vector<Finding> &findings) {
  std::vector<double> paces;
  for (Record &record : std::span(records).subspan(firstSlot, ranksPerStage)) {
    Reading first = *std::exchange(record.first, record.last);
    paces.push_back((record.last.busySeconds - first.busySeconds) /
                    static_cast<double>(record.last.step - first.step));
  }
  // For a rank in the slower half, this is the median of the others.
  std::vector<double> sorted = paces;
  std::ranges::sort(sorted);
  double usual = sorted[(sorted.size() - 1) / 2];
  for (int index = 0; index < ranksPerStage; ++index) {
    int &highWindows = records[firstSlot + index].highWindows;
    highWindows = paces[index] > kHighScore * usual ? highWindows + 1 : 0;
    if (highWindows == kWindows)
      findings.push_back({firstSlot + index, paces[index] / usual});
  }
}

} // namespace raddle::runtime
