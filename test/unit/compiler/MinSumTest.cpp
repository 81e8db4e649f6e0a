// Holds variable elimination to brute force.

#include "passes/search/MinSum.h"

#include <gtest/gtest.h>

#include <random>

namespace raddle {
namespace {

struct RandomProblem {
  /// Costs are small whole numbers, so that sums are exact and ties are common.
  RandomProblem(unsigned seed, unsigned variables, unsigned pairs) {
    std::mt19937 random(seed);
    auto cost = [&](auto...) {
      return Cost{random() % 8 == 0, static_cast<double>(random() % 10)};
    };
    for (unsigned variable = 0; variable < variables; ++variable) {
      std::vector<Cost> costs(sizes.emplace_back(1 + random() % 4));
      std::ranges::generate(costs, cost);
      problem.addVariable(costs);
    }
    for (unsigned pair = 0; pair < pairs; ++pair) {
      unsigned first = random() % variables, second = random() % variables;
      problem.addPair(first, second, cost);
    }
  }

  Cost leastByBruteForce() const {
    MinSumProblem::Assignment values(sizes.size());
    Cost least = problem.evaluate(values);
    for (size_t digit = 0; digit < sizes.size();) {
      if (++values[digit] == sizes[digit]) {
        values[digit++] = 0;
        continue;
      }
      least = std::min(least, problem.evaluate(values));
      digit = 0;
    }
    return least;
  }

  MinSumProblem problem;
  std::vector<unsigned> sizes;
};

TEST(MinSum, MatchesBruteForce) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    RandomProblem random(seed, 1 + seed % 8, seed % 23);
    EXPECT_EQ(random.problem.evaluate(random.problem.solve()),
              random.leastByBruteForce())
        << "seed " << seed;
  }
}

TEST(MinSum, PairsWithOneFreeVariableStillCount) {
  MinSumProblem problem;
  auto free = problem.addVariable(std::vector<Cost>(3));
  auto fixed = problem.addVariable({Cost{}});
  problem.addPair(free, free,
                  [](unsigned a, unsigned b) { return Cost{0, 1.0 * a * b}; });
  problem.addPair(fixed, free, [](unsigned, unsigned value) {
    return Cost{0, value == 0 ? 9.0 : 2.0};
  });

  EXPECT_EQ(problem.evaluate(problem.solve()), (Cost{0, 3}));
}

TEST(MinSum, NoTimeOutweighsAPenalty) {
  MinSumProblem problem;
  problem.addVariable({{1, 0}, {0, 1e30}});
  EXPECT_EQ(problem.solve()[0], 1U);
}

TEST(MinSum, TiesGoToLowValues) {
  MinSumProblem problem;
  auto first = problem.addVariable({{0, 2}, {0, 1}, {0, 1}});
  auto second = problem.addVariable(std::vector<Cost>(3));
  problem.addPair(first, second, [](unsigned, unsigned) { return Cost{}; });
  EXPECT_EQ(problem.solve(), (MinSumProblem::Assignment{1, 0}));
}

TEST(MinSum, ATangleTooWideToSolveExactlyIsStillSolved) {
  // The exact table would have 3^59 entries.
  MinSumProblem problem;
  for (unsigned variable = 0; variable < 60; ++variable) {
    problem.addVariable({{0, 1}, {0, 1}, {0, 0}});
    for (unsigned earlier = 0; earlier < variable; ++earlier)
      problem.addPair(earlier, variable,
                      [](unsigned a, unsigned b) { return Cost{a != b, 0}; });
  }
  EXPECT_EQ(problem.solve(/*maxTableSize=*/256),
            MinSumProblem::Assignment(60, 2));
}

} // namespace
} // namespace raddle
