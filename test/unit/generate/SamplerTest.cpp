// Compares the sampler with a plain one, which sorts and works in doubles.

#include "runtime/generate/Sampler.h"
#include "runtime/data/Random.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <gtest/gtest.h>
#include <numeric>
#include <random>
#include <set>

namespace raddle::test {
namespace {
using namespace runtime;
using Logits = std::vector<float>;

/// The tokens that may be drawn, the likeliest first, and the running sum of
/// their probabilities.
struct Distribution {
  Distribution(const Logits &logits, const Sampling &sampling)
      : tokens(logits.size()) {
    std::iota(tokens.begin(), tokens.end(), 0);
    std::ranges::stable_sort(tokens, std::greater(),
                             [&](int64_t token) { return logits[token]; });
    if (sampling.topK != 0 && sampling.topK < std::ssize(tokens))
      tokens.resize(sampling.topK);
    for (double sum = 0; int64_t token : tokens) {
      sum += std::exp((double{logits[token]} - logits[tokens[0]]) /
                      sampling.temperature);
      sums.push_back(sum);
    }
    sums.erase(std::ranges::lower_bound(sums, sampling.topP * sums.back()) + 1,
               sums.end());
    for (double whole = sums.back(); double &sum : sums)
      sum /= whole;
  }

  std::vector<int64_t> tokens;
  std::vector<double> sums;
};

Logits randomLogits(size_t count, float spread) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(3, spread);
  Logits logits(count);
  std::ranges::generate(logits, [&] { return normal(random); });
  return logits;
}

std::set<int64_t> tokensDrawn(const Logits &logits, const Sampling &sampling) {
  Sampler sampler(std::ssize(logits));
  std::set<int64_t> tokens;
  for (int64_t position = 0; position < 200; ++position)
    tokens.insert(sampler.choose(logits, sampling, position).value().token);
  return tokens;
}

TEST(SamplerTest, EachDrawFallsWhereThePlainSamplerPutsIt) {
  for (auto [count, spread] :
       {std::pair(1, 1.F), {7, 1.F}, {1001, 20.F}, {20000, 2.F}}) {
    Logits logits = randomLogits(count, spread);
    Sampler sampler(count);
    for (Sampling sampling : {Sampling{1, 0, 1, 1},
                              {0.3, 5, 1, 2},
                              {2, 0, 0.6, 3},
                              {1.3, 400, 0.9, UINT64_MAX}}) {
      Distribution plain(logits, sampling);
      for (uint64_t position = 0; position < 100; ++position) {
        int64_t token =
            sampler.choose(logits, sampling, static_cast<int64_t>(position))
                .value()
                .token;
        size_t rank =
            std::ranges::find(plain.tokens, token) - plain.tokens.begin();
        ASSERT_LT(rank, plain.sums.size());
        double draw =
            static_cast<double>(randomBits({sampling.seed, position})) *
            0x1p-64;
        EXPECT_LE(draw, plain.sums[rank] + 1e-6);
        EXPECT_GE(draw, rank == 0 ? 0 : plain.sums[rank - 1] - 1e-6);
      }
    }
  }
}

TEST(SamplerTest, NeighbouringSeedsAndPositionsAreIndependent) {
  Logits logits = {0, std::log(3.F)};
  Sampler sampler(2);
  auto draw = [&](uint64_t seed, int64_t position) {
    return sampler.choose(logits, {1, 0, 1, seed}, position).value().token;
  };
  constexpr int kDraws = 4000;
  int64_t allThree = 0;
  for (int index = 0; index < 2 * kDraws; index += 2)
    allThree += draw(index, 6) * draw(index, 7) * draw(index + 1, 6);
  // The standard deviation is 0.008.
  EXPECT_NEAR(static_cast<double>(allThree) / kDraws, std::pow(0.75, 3), 0.03);
}

TEST(SamplerTest, LogProbabilityIsTheModelsOwn) {
  Logits logits = randomLogits(5003, 4);
  double sum = 0;
  for (double logit : logits)
    sum += std::exp(logit);
  for (Sampling sampling : {Sampling(), {3, 50, 0.9, 1}}) {
    Sampler::Choice choice = Sampler(5003).choose(logits, sampling, 0).value();
    EXPECT_NEAR(choice.logProbability, logits[choice.token] - std::log(sum),
                1e-6);
  }
}

TEST(SamplerTest, TiesGoToTheLowestToken) {
  Logits logits = {1, 5, 2, 5, 5};
  EXPECT_EQ(tokensDrawn(logits, {}), std::set<int64_t>{1});
  EXPECT_EQ(tokensDrawn(logits, {1, 2}), (std::set<int64_t>{1, 3}));
  EXPECT_EQ(tokensDrawn(logits, {1, 0, DBL_MIN}), std::set<int64_t>{1});
  EXPECT_EQ(tokensDrawn({0, 0, 0, 0}, {1, 0, 0.5}), (std::set<int64_t>{0, 1}));
}

TEST(SamplerTest, ExtremesOfLogitsAndTemperatureAreSound) {
  Logits logits = {-INFINITY, 2, -INFINITY, 1, -30};
  EXPECT_EQ(tokensDrawn(logits, {DBL_MAX}), (std::set<int64_t>{1, 3, 4}));
  EXPECT_EQ(tokensDrawn(logits, {DBL_TRUE_MIN}), std::set<int64_t>{1});
  EXPECT_EQ(tokensDrawn(logits, {1, INT64_MAX}), (std::set<int64_t>{1, 3}));
  EXPECT_EQ(tokensDrawn({-FLT_MAX, FLT_MAX}, {1}), std::set<int64_t>{1});
}

TEST(SamplerTest, NoChoiceIsMadeFromLogitsThatAreNotFinite) {
  Sampler sampler(6);
  for (Sampling sampling : {Sampling(), {1}}) {
    EXPECT_FALSE(sampler.choose(Logits(6, -INFINITY), sampling, 0));
    for (float fault : {NAN, INFINITY})
      for (size_t token = 0; token < 6; ++token) {
        Logits logits(6);
        logits[token] = fault;
        EXPECT_FALSE(sampler.choose(logits, sampling, 0));
      }
  }
}

} // namespace
} // namespace raddle::test
