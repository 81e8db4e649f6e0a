// Solves three Markov chains in closed form: of the devices under repair, of
// one recovery's levels, and of the progress from one checkpoint to the next.
// Each one's clock stops while the one before has the job's time, and faults
// have no memory, so goodput is the product of the three chains' shares.

#include "runtime/cluster/Availability.h"

#include <algorithm>
#include <cmath>

namespace raddle::cluster {

namespace {

using enum FaultModel::Level;
using Levels = decltype(FaultModel::levels);

constexpr double kLongestIntervalSeconds = 24 * 3600, kMostSteps = 1e9;
/// Goodput is so flat around its peak that finer intervals gain nothing.
constexpr double kIntervalRatio = 1.05;

/// The share of the time in which the job lacks a device, as spares are added.
/// Repairs are a birth-death chain that ends one past the spares, so this is
/// Erlang's loss formula, which holds however their times are distributed.
class Shortage {
public:
  explicit Shortage(const FaultModel &model)
      : load(model.faultsPerSecond * (1 - model.levels[kRebuild].share) *
             model.repairSeconds) {
    addSpare();
  }

  void addSpare() { share = load * share / (++places + load * share); }
  double upShare() const { return 1 - share; }

private:
  double load, places = 0, share = 1;
};

/// What follows a fault, with all the faults that interrupt its recovery.
struct Outage {
  double seconds = 0;
  /// The chance that each level is the one that ends it.
  std::array<double, kLevels> endings{};
};

/// The mean time to get through `seconds` unbroken, starting anew at each of
/// the faults that come at `rate`.
double withRetries(double seconds, double rate) {
  return rate > 0 ? std::expm1(rate * seconds) / rate : seconds;
}

/// Levels only rise, so the chain is solved from the first to the last.
Outage solveOutage(const Levels &levels, double rate) {
  Outage outage;
  double faults = 1;
  for (int level = 0; level < kLevels; ++level) {
    auto [share, seconds] = levels[level];
    if (share == 0)
      continue;
    double worseShare = 0;
    for (int worse = level + 1; worse < kLevels; ++worse)
      worseShare += levels[worse].share;
    double success = std::exp(-rate * seconds);
    double tries = faults * share / (success + (1 - success) * worseShare);
    outage.seconds += tries * success * withRetries(seconds, rate);
    outage.endings[level] = tries * success;
    faults += tries * (1 - success);
  }
  return outage;
}

/// Work that starts anew at each fault of `ownRate` takes a random time. This
/// is the fixed time that faults of `outerRate` are as likely to miss, so such
/// times add up, and nest. `seconds` is fixed for the two rates together.
double nest(double seconds, double ownRate, double outerRate) {
  double mean = withRetries(seconds, ownRate + outerRate);
  return outerRate > 0 ? std::log1p(outerRate * mean) / outerRate : mean;
}

/// The goodput of a job that never lacks a device.
double efficiencyOf(const FaultModel &model, int64_t checkpointSteps,
                    int64_t snapshotSteps) {
  Levels levels = model.levels;
  int64_t snapshots = snapshotSteps > 0 ? checkpointSteps / snapshotSteps : 0;
  if (snapshots == 0) {
    levels[kCheckpoint].share += levels[kSnapshot].share;
    levels[kSnapshot].share = 0;
  }
  double rate = model.faultsPerSecond;
  auto [outageSeconds, endings] = solveOutage(levels, rate);
  double toCheckpoint = rate * endings[kCheckpoint];
  double toSnapshot = rate * endings[kSnapshot];
  double inPlace = rate * (endings[kRebuild] + endings[kReplica]);

  auto stepsAndSave = [&](int64_t steps, double saveSeconds) {
    double back = toSnapshot + toCheckpoint;
    return nest(double(steps) * nest(model.stepSeconds, inPlace, back) +
                    nest(saveSeconds, inPlace, back),
                toSnapshot, toCheckpoint);
  };
  // A checkpoint waits for the last one to be written.
  double workSeconds = double(checkpointSteps) * model.stepSeconds;
  double waitSeconds = std::max(model.writeSeconds - workSeconds, 0.0);
  double period = stepsAndSave(checkpointSteps - snapshots * snapshotSteps,
                               waitSeconds + model.checkpointSeconds);
  if (snapshots > 0)
    period +=
        double(snapshots) * stepsAndSave(snapshotSteps, model.snapshotSeconds);
  double seconds =
      withRetries(period, toCheckpoint) * (1 + rate * outageSeconds);
  // A checkpoint counts only if no restart comes while it is being written.
  seconds *= std::exp(rate * levels[kCheckpoint].share * model.writeSeconds);
  // Only a job that all but never advances overflows.
  return std::isfinite(seconds) ? std::min(workSeconds / seconds, 1.0) : 0;
}

/// 1, 2, 3 and so on, ever further apart, in two significant digits.
std::vector<int64_t> listRoundCounts(int64_t most) {
  std::vector<int64_t> counts;
  for (int64_t count = 1, unit = 1; count <= most; count += unit) {
    if (count == 100 * unit)
      unit *= 10;
    if (count == 10 * unit || counts.empty() ||
        double(count) >= kIntervalRatio * double(counts.back()))
      counts.push_back(count);
  }
  return counts;
}

int64_t recommendSpares(const FaultModel &model) {
  Shortage shortage(model);
  int64_t best = 0;
  double bestYield = 0;
  // No yield is above 1 / devices, which ends the search.
  for (int64_t devices = model.devices;
       devices <= 2 * model.devices && bestYield * double(devices) < 1;
       ++devices, shortage.addSpare())
    if (double yield = shortage.upShare() / double(devices);
        yield > bestYield) {
      bestYield = yield;
      best = devices - model.devices;
    }
  return best;
}

} // namespace

double goodputOf(const FaultModel &model, const Precautions &precautions) {
  Shortage shortage(model);
  for (int64_t spare = 0; spare < precautions.spares; ++spare)
    shortage.addSpare();
  return shortage.upShare() * efficiencyOf(model, precautions.checkpointSteps,
                                           precautions.snapshotSteps);
}

Precautions recommendPrecautions(const FaultModel &model) {
  Precautions best{.spares = recommendSpares(model)};
  double bestEfficiency = 0;
  auto consider = [&](int64_t checkpointSteps, int64_t snapshotSteps) {
    double efficiency = efficiencyOf(model, checkpointSteps, snapshotSteps);
    if (efficiency <= bestEfficiency)
      return;
    bestEfficiency = efficiency;
    best = {checkpointSteps, snapshotSteps, best.spares};
  };
  auto most = int64_t(
      std::clamp(kLongestIntervalSeconds / model.stepSeconds, 1.0, kMostSteps));
  std::vector<int64_t> counts = listRoundCounts(most);
  for (int64_t steps : counts)
    consider(steps, 0);
  if (model.levels[kSnapshot].share > 0)
    for (int64_t steps : counts)
      for (int64_t snapshots : counts)
        if (snapshots * steps <= most)
          consider(snapshots * steps, steps);
  return best;
}

std::vector<GoodputPoint> sweepCheckpoints(const FaultModel &model,
                                           Precautions precautions) {
  constexpr int kDoublings = 5, kPointsInDoubling = 4;
  constexpr int kReach = kDoublings * kPointsInDoubling;
  int64_t unit = std::max<int64_t>(precautions.snapshotSteps, 1);
  int64_t given = precautions.checkpointSteps;
  std::vector<GoodputPoint> points;
  for (int place = -kReach; place <= kReach; ++place) {
    int64_t steps = std::llround(std::max(
        double(given) * std::exp2(double(place) / kPointsInDoubling), 1.0));
    if (place != 0 && steps > unit)
      steps -= steps % unit;
    if (!points.empty() && steps <= points.back().checkpointSteps)
      continue;
    precautions.checkpointSteps = steps;
    points.push_back({steps, goodputOf(model, precautions)});
  }
  return points;
}

} // namespace raddle::cluster
