// Compares a choice with others: other layouts, and other numbers of devices.

#include "passes/simulate/WhatIf.h"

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

/// Nothing if no layout fits.
static std::optional<Simulation>
bestOnAnyMesh(const Job &job, const ProfileSource &profiles, Pins pins) {
  pins.dp = pins.tp = pins.pp = pins.cp = pins.interleave = Pins::kFree;
  std::optional<Choice> choice = search(job, profiles, pins);
  if (!choice || !choice->best.fits())
    return std::nullopt;
  return std::move(choice->best);
}

std::optional<cluster::Cluster>
findClusterThatFits(Job job, const ProfileSource &profiles, const Pins &pins) {
  constexpr int64_t kMaxDevices = 1 << 16;
  while (2 * job.cluster.countDevices() <= kMaxDevices) {
    job.cluster = *job.cluster.scaled(2, 1);
    if (bestOnAnyMesh(job, profiles, pins))
      return job.cluster;
  }
  return std::nullopt;
}

std::vector<ScalingPoint> traceScaling(Job job, const ProfileSource &profiles,
                                       const Pins &pins) {
  constexpr int64_t kParts = 16;
  cluster::Cluster given = job.cluster;
  std::vector<ScalingPoint> points;
  for (int64_t parts = 1; parts <= 4 * kParts; parts *= 2) {
    std::optional<cluster::Cluster> cluster = given.scaled(parts, kParts);
    if (!cluster)
      continue;
    job.cluster = *cluster;
    if (std::optional<Simulation> best = bestOnAnyMesh(job, profiles, pins))
      points.push_back(
          {cluster->countDevices(), best->layout, best->stepSeconds});
  }
  auto deviceSeconds = [](const ScalingPoint &point) {
    return double(point.devices) * point.stepSeconds;
  };
  for (ScalingPoint &point : points)
    point.efficiency = deviceSeconds(points[0]) / deviceSeconds(point);
  return points;
}

} // namespace raddle::simulate
