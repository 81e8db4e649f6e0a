// Holds the availability model to known formulas, and to a simulation.

#include "runtime/cluster/Availability.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <queue>
#include <random>

namespace raddle::cluster {
namespace {

using enum FaultModel::Level;

/// Plays a job out one event at a time. Repairs take a fixed time.
class SimulatedJob {
public:
  SimulatedJob(const FaultModel &model, const Precautions &precautions)
      : model(model), precautions(precautions) {
    drawNextFault();
  }

  double measureGoodput(int faults) {
    while (faultCount < faults)
      if (!advance())
        recover();
    return double(step) * model.stepSeconds / now;
  }

private:
  /// The standard fixes the engine's numbers, but not its distributions'.
  double uniform() { return double(engine() >> 11) * 0x1p-53; }
  void drawNextFault() {
    nextFault = now - std::log(1 - uniform()) / model.faultsPerSecond;
  }

  /// False if a fault comes first.
  bool spend(double seconds) {
    bool isSpared = now + seconds < nextFault;
    now = isSpared ? now + seconds : nextFault;
    if (writing && writing->endTime <= now) {
      checkpointStep = writing->step;
      writing.reset();
    }
    return isSpared;
  }

  /// Makes the save that is due, or else a step.
  bool advance() {
    if (precautions.snapshotSteps > 0 && step > snapshotStep &&
        step % precautions.snapshotSteps == 0) {
      if (!spend(model.snapshotSeconds))
        return false;
      snapshotStep = step;
    }
    if (step > (writing ? writing->step : checkpointStep) &&
        step % precautions.checkpointSteps == 0) {
      double waitSeconds = writing ? std::max(writing->endTime - now, 0.0) : 0;
      if (!spend(waitSeconds + model.checkpointSeconds))
        return false;
      writing = {step, now + model.writeSeconds};
    }
    if (!spend(model.stepSeconds))
      return false;
    ++step;
    return true;
  }

  /// Returns the level that the fault needs.
  int takeFault() {
    ++faultCount;
    int level = kRebuild;
    for (double left = uniform();
         level < kCheckpoint && (left -= model.levels[level].share) >= 0;)
      ++level;
    while (!repairs.empty() && repairs.front() <= now)
      repairs.pop();
    if (level != kRebuild)
      repairs.push(now + model.repairSeconds);
    if (std::ssize(repairs) > precautions.spares)
      now = repairs.front();
    drawNextFault();
    return level == kSnapshot && precautions.snapshotSteps == 0 ? kCheckpoint
                                                                : level;
  }

  void recover() {
    int level = kRebuild;
    do {
      level = std::max(level, takeFault());
      if (level == kCheckpoint)
        writing.reset();
    } while (!spend(model.levels[level].seconds));
    if (level == kCheckpoint)
      snapshotStep = checkpointStep;
    if (level >= kSnapshot)
      step = snapshotStep;
  }

  struct Write {
    int64_t step;
    double endTime;
  };

  FaultModel model;
  Precautions precautions;
  std::mt19937_64 engine{1};
  double now = 0, nextFault = 0;
  int faultCount = 0;
  int64_t step = 0, snapshotStep = 0, checkpointStep = 0;
  std::optional<Write> writing;
  /// When each ends.
  std::queue<double> repairs;
};

/// Every fault goes back to the checkpoint, and repairs take no time.
FaultModel simpleCase(double meanSeconds, double saveSeconds,
                      double restartSeconds) {
  FaultModel model{.faultsPerSecond = 1 / meanSeconds,
                   .checkpointSeconds = saveSeconds};
  model.levels[kCheckpoint] = {1, restartSeconds};
  return model;
}

/// So harsh that every term of the model counts.
FaultModel harshCase() {
  return {.devices = 100,
          .faultsPerSecond = 1 / 200.0,
          .repairSeconds = 400,
          .stepSeconds = 10,
          .snapshotSeconds = 3,
          .checkpointSeconds = 20,
          .levels = {{{0.2, 5}, {0.3, 15}, {0.4, 30}, {0.1, 90}}}};
}

void expectAgreement(const FaultModel &model, const Precautions &precautions) {
  double simulated = SimulatedJob(model, precautions).measureGoodput(200'000);
  EXPECT_NEAR(goodputOf(model, precautions), simulated, 0.01 * simulated)
      << precautions.checkpointSteps << ", " << precautions.snapshotSteps
      << ", " << precautions.spares;
}

TEST(AvailabilityTest, TheSimpleCaseTakesDalysTime) {
  double mean = 3600, save = 300, restart = 600;
  for (int64_t steps : {1, 100, 1300, 20000}) {
    double seconds = mean * std::exp(restart / mean) *
                     std::expm1((double(steps) + save) / mean);
    EXPECT_NEAR(goodputOf(simpleCase(mean, save, restart), {steps}),
                double(steps) / seconds, 1e-10);
  }
}

TEST(AvailabilityTest, CheapSavesComeAtYoungsInterval) {
  double mean = 1e6, save = 10, young = std::sqrt(2 * save * mean);
  FaultModel model = simpleCase(mean, save, 0);
  Precautions best = recommendPrecautions(model);
  EXPECT_NEAR(double(best.checkpointSteps), young, 0.04 * young);
  EXPECT_NEAR(1 - goodputOf(model, best), young / mean, 0.01 * young / mean);
  EXPECT_EQ(best.snapshotSteps, 0);
  EXPECT_EQ(best.spares, 0);
}

TEST(AvailabilityTest, DearSavesComeAtDalysInterval) {
  double mean = 900, save = 300, ratio = save / (2 * mean);
  double daly =
      std::sqrt(2 * save * mean) * (1 + std::sqrt(ratio) / 3 + ratio / 9) -
      save;
  Precautions best = recommendPrecautions(simpleCase(mean, save, 600));
  EXPECT_NEAR(double(best.checkpointSteps), daly, 0.04 * daly);
}

TEST(AvailabilityTest, ASimulatedJobAgrees) {
  for (Precautions precautions :
       {Precautions{24, 4, 0}, {24, 4, 2}, {60, 1, 8}, {10, 0, 1}})
    expectAgreement(harshCase(), precautions);
}

TEST(AvailabilityTest, ASimulatedJobThatWritesInTheBackgroundAgrees) {
  FaultModel model = harshCase();
  model.faultsPerSecond = 1 / 500.0;
  model.stepSeconds = 20;
  model.writeSeconds = 100;
  for (Precautions precautions : {Precautions{24, 4, 4}, {10, 0, 4}})
    expectAgreement(model, precautions);
}

TEST(AvailabilityTest, ACheckpointWaitsForTheLastToBeWritten) {
  FaultModel model{.checkpointSeconds = 2, .writeSeconds = 30};
  EXPECT_DOUBLE_EQ(goodputOf(model, {10}), 10 / 32.0);
  EXPECT_DOUBLE_EQ(goodputOf(model, {50}), 50 / 52.0);
}

TEST(AvailabilityTest, NoOtherPrecautionsDoBetter) {
  FaultModel model = harshCase();
  auto yieldOf = [&](const Precautions &precautions) {
    return goodputOf(model, precautions) /
           double(model.devices + precautions.spares);
  };
  Precautions best = recommendPrecautions(model);
  EXPECT_GT(best.snapshotSteps, 0);
  EXPECT_GT(best.spares, 0);
  double most = 0;
  for (int64_t spares = 0; spares < 12; ++spares)
    for (int64_t steps = 1; steps < 20; ++steps)
      for (int64_t times = 1; times < 20; ++times)
        most = std::max({most, yieldOf({steps * times, steps, spares}),
                         yieldOf({steps * times, 0, spares})});
  EXPECT_DOUBLE_EQ(yieldOf(best), most);
}

TEST(AvailabilityTest, TheCurvePeaksAtTheRecommendation) {
  Precautions best = recommendPrecautions(harshCase());
  std::vector<GoodputPoint> points = sweepCheckpoints(harshCase(), best);
  EXPECT_TRUE(
      std::ranges::is_sorted(points, {}, &GoodputPoint::checkpointSteps));
  EXPECT_EQ(
      std::ranges::max(points, {}, &GoodputPoint::goodput).checkpointSteps,
      best.checkpointSteps);
}

TEST(AvailabilityTest, AJobThatNeverRecoversHasNoGoodput) {
  FaultModel model = harshCase();
  model.faultsPerSecond = 1e6;
  EXPECT_EQ(goodputOf(model, recommendPrecautions(model)), 0);
}

} // namespace
} // namespace raddle::cluster
