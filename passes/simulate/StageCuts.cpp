// Cuts a model into a pipeline's chunks.

#include "passes/simulate/StageCuts.h"

#include <algorithm>

namespace raddle::simulate {

using Cuts = std::vector<int>;

/// Each chunk ends where the work so far is nearest to what is due by then.
static Cuts cutInProportion(const StepCosts &costs) {
  const Layout &layout = costs.getLayout();
  auto segments = int(costs.profile.segments.size());
  auto chunks = int(layout.chunks());
  auto speedOf = [&](int chunk) {
    return 1 / costs.slowestOf(chunk % layout.pp).getTotal().seconds();
  };
  double allSpeed = 0;
  for (int chunk = 0; chunk < chunks; ++chunk)
    allSpeed += speedOf(chunk);
  const Lane &lane = costs.slowestOf(0);
  auto shareOf = [&](int segment) {
    return lane.loadOf(segment).seconds() / lane.getTotal().seconds();
  };

  Cuts cuts = {0};
  double due = 0, done = 0;
  for (int chunk = 0, next = 0; chunk < chunks - 1; ++chunk) {
    due += speedOf(chunk) / allSpeed;
    do
      done += shareOf(next++);
    while (segments - next > chunks - 1 - chunk &&
           done + shareOf(next) / 2 < due);
    cuts.push_back(next);
  }
  cuts.push_back(segments);
  return cuts;
}

/// A stage's time, against the whole model's. It is far more if the stage
/// overflows its memory.
static double strainOf(const StepCosts &costs, const Cuts &cuts,
                       int64_t stage) {
  const Layout &layout = costs.getLayout();
  double copies = double(countCallsInFlight(layout.pipeline(), stage)) /
                  double(layout.interleave);
  double strain = 0;
  for (const Lane &lane : costs.lanesOf(stage)) {
    Load load = costs.loadOfStage(lane, cuts, stage);
    double fill = lane.memoryOf(load, load.keptBytes * copies).total() /
                  lane.getDevice().memoryBytes;
    double time = load.seconds() / costs.slowestOf(0).getTotal().seconds();
    strain = std::max(strain, fill > 1 ? 100 * fill : time);
  }
  return strain;
}

/// From the highest down, so that a lesser list is a better balance.
static std::vector<double> listStrains(const StepCosts &costs,
                                       const Cuts &cuts) {
  std::vector<double> strains;
  for (int64_t stage = 0; stage < costs.getLayout().pp; ++stage)
    strains.push_back(strainOf(costs, cuts, stage));
  std::ranges::sort(strains, std::greater());
  return strains;
}

/// The chunk of `stage` with the most segments, or with the fewest.
static int64_t extremeChunk(const Layout &layout, const Cuts &cuts,
                            int64_t stage, bool most) {
  auto sizeOf = [&](int64_t chunk) { return cuts[chunk + 1] - cuts[chunk]; };
  int64_t found = stage;
  for (int64_t chunk = stage; chunk < layout.chunks(); chunk += layout.pp)
    if (most ? sizeOf(chunk) > sizeOf(found) : sizeOf(chunk) < sizeOf(found))
      found = chunk;
  return found;
}

/// Shortens a chunk of the busiest stage by a segment, and lengthens one of a
/// stage with little to do. Returns false if that does not help.
static bool relieveBusiestStage(const StepCosts &costs, Cuts &cuts) {
  constexpr size_t kMaxTakers = 6;
  const Layout &layout = costs.getLayout();
  std::vector<std::pair<double, int64_t>> stages;
  for (int64_t stage = 0; stage < layout.pp; ++stage)
    stages.emplace_back(strainOf(costs, cuts, stage), stage);
  std::ranges::sort(stages);
  int64_t from = extremeChunk(layout, cuts, stages.back().second, true);
  if (cuts[from + 1] - cuts[from] == 1)
    return false;
  stages.resize(std::min(stages.size() - 1, kMaxTakers));

  Cuts best = cuts;
  std::vector<double> leastStrains = listStrains(costs, cuts);
  for (auto [strain, stage] : stages) {
    int64_t to = extremeChunk(layout, cuts, stage, false);
    Cuts moved = cuts;
    for (int64_t cut = std::min(from, to) + 1; cut <= std::max(from, to); ++cut)
      moved[cut] += from < to ? -1 : 1;
    if (auto strains = listStrains(costs, moved); strains < leastStrains) {
      leastStrains = std::move(strains);
      best = std::move(moved);
    }
  }
  return std::exchange(cuts, best) != best;
}

Cuts cutStages(const StepCosts &costs) {
  Cuts cuts = cutInProportion(costs);
  while (costs.getLayout().pp > 1 && relieveBusiestStage(costs, cuts))
    continue;
  return cuts;
}

} // namespace raddle::simulate
