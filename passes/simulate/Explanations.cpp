// Puts a simulation's numbers into words.

#include "passes/simulate/Explanations.h"

#include <algorithm>
#include <cstdio>
#include <span>

namespace raddle::simulate {

/// Takes the largest of `units`, each `step` times the last, that `value`
/// fills.
static std::string formatInUnits(double value, double step,
                                 std::span<const char *const> units) {
  for (; value >= step && units.size() > 1; units = units.subspan(1))
    value /= step;
  char digits[32];
  std::snprintf(digits, sizeof digits, "%.*f",
                value >= 100 ? 0 : (value >= 10 ? 1 : 2), value);
  return joinText(digits, ' ', units[0]);
}

std::string formatSeconds(double seconds) {
  constexpr const char *kUnits[] = {"us", "ms", "s"};
  return formatInUnits(seconds * 1e6, 1000, kUnits);
}

std::string formatBytes(double bytes) {
  constexpr const char *kUnits[] = {"KiB", "MiB", "GiB"};
  return formatInUnits(bytes / 1024, 1024, kUnits);
}

std::string describeNeed(const Simulation &miss) {
  const Stage &stage = miss.fullestStage();
  return joinText(formatBytes(stage.memory.total()), " of memory on one ",
                  stage.device, ", ", formatBytes(stage.excessBytes()),
                  " more than its ", formatBytes(stage.capacityBytes));
}

std::string explainLoss(const Simulation &loser, const Simulation &winner) {
  if (!loser.fits())
    return "faster, but " + formatBytes(loser.fullestStage().excessBytes()) +
           " short of memory";
  double lost = loser.stepSeconds / winner.stepSeconds - 1;
  if (!(lost > 1e-4))
    return "no faster by enough to be worth its complexity";

  constexpr std::pair<double Breakdown::*, const char *> kParts[] = {
      {&Breakdown::compute, "computing, in smaller or uneven pieces"},
      {&Breakdown::recompute, "recomputing"},
      {&Breakdown::communication, "waiting for communication"},
      {&Breakdown::optimizer, "updating weights"},
      {&Breakdown::bubble, "in the pipeline's bubble"}};
  auto extraOf = [&](const auto &part) {
    return loser.seconds.*part.first - winner.seconds.*part.first;
  };
  const auto &worst = *std::ranges::max_element(kParts, {}, extraOf);
  constexpr const char *kPercent[] = {""};
  std::string percent = formatInUnits(100 * lost, 1, kPercent);
  percent.back() = '%';
  return joinText(percent, " slower: ", formatSeconds(extraOf(worst)), " more ",
                  worst.second);
}

} // namespace raddle::simulate
