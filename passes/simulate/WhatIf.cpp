// Searches again on other numbers of devices.

#include "passes/simulate/WhatIf.h"

namespace raddle::simulate {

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
