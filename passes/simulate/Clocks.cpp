// The busiest stage sets the pace. Each other one takes the lowest clock at
// which it keeps up, and the simulator says what the longer fill and drain
// cost.

#include "passes/simulate/Clocks.h"

#include "passes/simulate/Explanations.h"
#include "passes/simulate/Simulator.h"
#include "runtime/cluster/Power.h"

#include <algorithm>
#include <cmath>

namespace raddle::simulate {

constexpr int kNotches = 40;

static double clockAt(int notch) {
  return 1 - (1 - cluster::kLowestClock) * notch / kNotches;
}

static double busySeconds(const Stage &stage, int notch) {
  const Breakdown &seconds = stage.seconds;
  return (seconds.compute + seconds.recompute) *
             cluster::slowdownAt(clockAt(notch)) +
         seconds.communication + seconds.optimizer;
}

/// `fastest` at ever lower clocks.
static void sweep(const Job &job, const ProfileSource &profiles,
                  const Simulation &fastest, std::vector<Simulation> &points) {
  StepCosts costs(job, *profiles(fastest.layout), fastest.layout);
  points.push_back(fastest);
  for (int pace = 0; pace <= kNotches; ++pace) {
    double longest = 0;
    for (const Stage &stage : fastest.stages)
      longest = std::max(longest, busySeconds(stage, pace));
    std::vector<double> clocks;
    for (const Stage &stage : fastest.stages) {
      int notch = pace;
      while (notch < kNotches && busySeconds(stage, notch + 1) <= longest)
        ++notch;
      clocks.push_back(clockAt(notch));
    }
    points.push_back(
        simulateStep(costs, fastest.cuts, /*recordsTimeline=*/false, clocks));
  }
}

void chooseClocks(const Job &job, const ProfileSource &profiles,
                  Choice &choice) {
  const Goal &goal = job.goal;
  std::vector<Simulation> points;
  sweep(job, profiles, choice.best, points);
  for (const RunnerUp &other : choice.runnersUp)
    if (other.simulation.fits())
      sweep(job, profiles, other.simulation, points);

  std::vector<const Simulation *> byTime;
  for (const Simulation &point : points)
    byTime.push_back(&point);
  std::ranges::stable_sort(byTime, {}, &Simulation::stepSeconds);
  for (const Simulation *point : byTime)
    if (choice.frontier.empty() ||
        point->stepJoules < choice.frontier.back().stepJoules)
      choice.frontier.push_back(
          {point->layout, point->stepSeconds, point->stepJoules});
  if (!goal.involvesClocks())
    return;

  const Simulation *chosen =
      &*std::ranges::min_element(points, {}, &Simulation::meanWatts);
  std::erase_if(byTime, [&](const Simulation *point) {
    return point->meanWatts() > goal.capWatts;
  });
  if (!byTime.empty()) {
    chosen = byTime.front();
    double limit =
        chosen->stepSeconds * (goal.savesEnergy ? 1 + goal.maxSlowdown : 1);
    for (const Simulation *point : byTime)
      if (point->stepSeconds <= limit && point->stepJoules < chosen->stepJoules)
        chosen = point;
  }

  std::vector<double> clocks;
  for (const Stage &stage : chosen->stages)
    clocks.push_back(stage.clock);
  Simulation fastest = std::exchange(
      choice.best,
      simulateStep(StepCosts(job, *profiles(chosen->layout), chosen->layout),
                   chosen->cuts,
                   /*recordsTimeline=*/true, clocks));
  if (fastest.stepJoules != choice.best.stepJoules)
    choice.runnersUp.insert(choice.runnersUp.begin(), {std::move(fastest)});
  for (auto &[loser, reason] : choice.runnersUp)
    if (loser.fits())
      reason =
          loser.meanWatts() > goal.capWatts
              ? joinText("at full clocks it draws ",
                         std::lround(loser.meanWatts()),
                         " W, which is over the cap")
          : loser.stepSeconds > choice.best.stepSeconds
              ? explainLoss(loser, choice.best)
              : joinText(
                    "at full clocks it takes ",
                    std::lround(
                        100 * (loser.stepJoules / choice.best.stepJoules - 1)),
                    "% more energy");
}

} // namespace raddle::simulate
