// Finds the fastest layout that fits.

#include "passes/simulate/Search.h"

#include "passes/simulate/Explanations.h"
#include "passes/simulate/Simulator.h"
#include "passes/simulate/StageCuts.h"

#include <algorithm>
#include <bit>
#include <map>

namespace raddle::simulate {

namespace {

/// These bound only what the search chooses unasked.
constexpr int64_t kMaxTensorRanks = 64, kMaxContextRanks = 64;
constexpr int64_t kMaxInterleave = 8, kMaxMicrobatches = 1024;

constexpr size_t kRunnersUp = 5;
/// Beyond so many simulated passes, the best layout so far is taken.
constexpr int64_t kMaxPasses = 40'000'000;
/// The layouts that are simulated in search of the nearest miss.
constexpr size_t kNearMisses = 32;

struct Candidate {
  Layout layout;
  double score, fill;
};

class Search {
public:
  Search(const Job &job, const ProfileSource &profiles, const Pins &pins)
      : job(job), profiles(profiles), pins(pins) {}

  std::optional<Choice> run() {
    priceMeshes();
    if (candidates.empty())
      return std::nullopt;
    choice.candidates = std::ssize(candidates);
    std::vector<Simulation> ranking = rankThoseThatFit();
    Layout best = ranking.empty() ? findNearestMiss() : ranking[0].layout;
    choice.best = simulate(best, /*recordsTimeline=*/true);
    if (ranking.empty())
      return std::move(choice);

    if (fastestMiss && fastestMiss->stepSeconds < choice.best.stepSeconds)
      ranking.push_back(*fastestMiss);
    for (const Simulation &loser : std::span(ranking).subspan(1))
      choice.runnersUp.push_back({loser, explainLoss(loser, choice.best)});
    return std::move(choice);
  }

private:
  using Values = std::vector<int64_t>;

  /// The pinned value, or else those from `first` to `last`.
  static Values range(int64_t pin, int64_t first, int64_t last) {
    if (pin != Pins::kFree)
      return {pin};
    Values values;
    for (int64_t value = first; value <= last; ++value)
      values.push_back(value);
    return values;
  }

  /// The ranks that an axis may take of `devices`.
  static Values divisors(int64_t pin, int64_t devices, int64_t most) {
    Values values;
    for (int64_t ranks = 1; ranks <= devices; ++ranks)
      if (devices % ranks == 0 &&
          (pin == Pins::kFree ? ranks <= most || ranks == devices
                              : ranks == pin))
        values.push_back(ranks);
    return values;
  }

  /// Counts that give each rank a power of two rows, or leave none over.
  Values microbatchCounts(const Layout &layout) const {
    if (pins.microbatches != Pins::kFree)
      return {pins.microbatches};
    int64_t rows = (job.batch + layout.dp - 1) / layout.dp;
    Values counts = {1};
    for (int64_t count = 2; count <= std::min(rows, kMaxMicrobatches);
         ++count) {
      int64_t each = (rows + count - 1) / count;
      bool isFewest = (count - 1) * each < rows;
      if (rows % count == 0 ||
          (isFewest && std::has_single_bit(uint64_t(each))))
        counts.push_back(count);
    }
    return counts;
  }

  void priceMeshes() {
    int64_t devices = job.cluster.countDevices();
    Layout layout{.ep = std::max<int64_t>(pins.ep, 1)};
    for (int64_t dp : divisors(pins.dp, devices, devices))
      for (int64_t tp : divisors(pins.tp, devices / dp, kMaxTensorRanks))
        for (int64_t cp :
             divisors(pins.cp, devices / dp / tp, kMaxContextRanks)) {
          layout.dp = dp, layout.tp = tp, layout.cp = cp;
          layout.pp = devices / dp / tp / cp;
          if (dp % layout.ep == 0 &&
              (pins.pp == Pins::kFree || pins.pp == layout.pp))
            priceMesh(layout);
        }
  }

  void priceMesh(Layout layout) {
    layout.interleave = std::max<int64_t>(pins.interleave, 1);
    for (int64_t sp : range(pins.sp, 0, layout.tp > 1 ? 1 : 0))
      for (int64_t microbatches : microbatchCounts(layout)) {
        layout.sp = sp, layout.microbatches = microbatches;
        const Profile *profile = profiles(layout);
        if (!profile)
          continue;
        priceVariants(*profile, layout);
        if (pins.ep == Pins::kFree)
          priceExpertSplits(layout, profile->experts);
      }
  }

  void priceExpertSplits(Layout layout, int64_t experts) {
    for (layout.ep = 2; layout.ep <= std::min(layout.dp, experts); ++layout.ep)
      if (layout.dp % layout.ep == 0)
        if (const Profile *profile = profiles(layout))
          priceVariants(*profile, layout);
  }

  /// These keys leave the blocks' costs as they are.
  void priceVariants(const Profile &profile, Layout layout) {
    StepCosts costs(job, profile, layout);
    int64_t mostChunks = std::ssize(profile.segments) / layout.pp;
    Values interleaves = range(
        pins.interleave, 1,
        job.trains && layout.pp > 1 ? std::min(mostChunks, kMaxInterleave) : 1);
    for (int64_t zero :
         range(pins.zero, 0, job.trains && layout.dp > 1 ? 3 : 0))
      for (int64_t recompute :
           range(pins.recompute, 0, job.trains ? kRecomputeFull : 0)) {
        layout.zero = zero, layout.recompute = recompute;
        costs.adopt(layout);
        for (int64_t interleave : interleaves) {
          layout.interleave = interleave;
          Estimate estimate = estimateStep(costs, interleave);
          candidates.push_back(
              {layout, scoreOf(layout, estimate.stepSeconds), estimate.fill});
        }
      }
  }

  /// A technique must gain something to be worth its place. In inference it
  /// must gain more, because the sizes that are priced are only examples.
  double scoreOf(const Layout &layout, double seconds) const {
    int techniques = (layout.pp > 1) + (layout.cp > 1) + (layout.ep > 1) +
                     (layout.sp > 0) + (layout.microbatches > 1) +
                     (layout.interleave > 1) +
                     int(layout.zero + layout.recompute);
    return seconds * (1 + techniques * (job.trains ? 1e-4 : 0.05));
  }
  double scoreOf(const Simulation &simulation) const {
    return scoreOf(simulation.layout, simulation.stepSeconds);
  }

  Simulation simulate(const Layout &layout, bool recordsTimeline = false) {
    StepCosts costs(job, *profiles(layout), layout);
    return simulateStep(costs, cutStages(costs), recordsTimeline);
  }

  /// The best layout on each of the best few meshes, the winner first.
  std::vector<Simulation> rankThoseThatFit() {
    std::ranges::sort(candidates, {}, [](const Candidate &candidate) {
      return std::tie(candidate.score, candidate.layout);
    });
    // On a pinned mesh, it is the other keys that are worth comparing.
    auto meshOf = [](const Layout &layout) {
      return std::tuple(layout.dp, layout.tp, layout.pp, layout.cp, layout.ep);
    };
    bool hasOneMesh = std::ranges::all_of(candidates, [&](auto &candidate) {
      return meshOf(candidate.layout) == meshOf(candidates[0].layout);
    });

    std::vector<Simulation> ranking;
    int64_t passes = 0;
    for (const auto &[layout, hope, fill] : candidates) {
      if (ranking.size() > kRunnersUp && hope > scoreOf(ranking.back()))
        break;
      if (passes > kMaxPasses && !ranking.empty())
        break;
      auto rival = std::ranges::find_if(ranking, [&](const Simulation &other) {
        return !hasOneMesh && meshOf(other.layout) == meshOf(layout);
      });
      if (fill > 1 || (rival != ranking.end() && hope > scoreOf(*rival)))
        continue;

      Simulation simulation = simulate(layout);
      ++choice.simulated;
      // Cutting the stages costs about as much as a thousand passes of each.
      passes += 2 * layout.chunks() * layout.microbatches + 1000 * layout.pp;
      if (!simulation.fits()) {
        if (!fastestMiss || simulation.stepSeconds < fastestMiss->stepSeconds)
          fastestMiss = std::move(simulation);
        continue;
      }
      if (rival == ranking.end())
        ranking.push_back(std::move(simulation));
      else if (scoreOf(simulation) < scoreOf(*rival))
        *rival = std::move(simulation);
      std::ranges::stable_sort(
          ranking, {}, [&](const Simulation &entry) { return scoreOf(entry); });
      ranking.resize(std::min(ranking.size(), kRunnersUp + 1));
    }
    return ranking;
  }

  Layout findNearestMiss() {
    std::ranges::stable_sort(candidates, {}, &Candidate::fill);
    candidates.resize(std::min(candidates.size(), kNearMisses));
    std::map<double, Layout> byExcess;
    for (const Candidate &candidate : candidates)
      byExcess.emplace(simulate(candidate.layout).fullestStage().excessBytes(),
                       candidate.layout);
    return byExcess.begin()->second;
  }

  const Job &job;
  const ProfileSource &profiles;
  const Pins &pins;
  std::vector<Candidate> candidates;
  std::optional<Simulation> fastestMiss;
  Choice choice;
};

} // namespace

std::optional<Choice> search(const Job &job, const ProfileSource &profiles,
                             const Pins &pins) {
  return Search(job, profiles, pins).run();
}

} // namespace raddle::simulate
