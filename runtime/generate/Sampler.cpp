// Ranks tokens by a histogram of their logits, and sorts only the bucket in
// which a limit or a draw falls.

#include "runtime/generate/Sampler.h"

#include "runtime/data/Random.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

namespace raddle::runtime {

constexpr size_t kBuckets = 2048;
constexpr size_t kLanes = 4;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Integers = int32_t __attribute__((vector_size(sizeof(Floats))));

/// Calls `visit(first, lanes)` on all of `values`, the last filled up with
/// `filler`.
template <typename Visit>
static void forEachVector(std::span<const float> values, float filler,
                          Visit visit) {
  size_t first = 0;
  for (Floats lanes; first + kLanes <= values.size(); first += kLanes) {
    std::memcpy(&lanes, &values[first], sizeof lanes);
    visit(first, lanes);
  }
  Floats rest = Floats{} + filler;
  std::memcpy(&rest, values.data() + first, values.subspan(first).size_bytes());
  visit(first, rest);
}

/// e to each power, none of which is positive, to 3 parts in 10^7. Anything
/// under e^-80 comes out as that, which is too small to count anywhere.
static Floats exponential(Floats power) {
  constexpr float kLeast = -80;
  // Adding it rounds to an integer, which ends up in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  power = power > kLeast ? power : Floats{} + kLeast;
  Floats shifted = power * 1.44269504F + kRounder;
  Floats doublings = shifted - kRounder;
  Floats rest = power - doublings * 0.693359375F + doublings * 2.12194440e-4F;
  Floats series = Floats{} + 1.F / 720;
  for (float term : {1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1.F, 1.F})
    series = series * rest + term;
  return std::bit_cast<Floats>(std::bit_cast<Integers>(series) +
                               (std::bit_cast<Integers>(shifted) << 23));
}

namespace {
struct Range {
  float least = INFINITY;
  float most = -INFINITY;
  bool hasNan = false;
};
} // namespace

static Range rangeOf(std::span<const float> logits) {
  Floats least = Floats{} + INFINITY;
  Floats most = -least;
  Integers isNan = {};
  forEachVector(logits, logits[0], [&](size_t, Floats lanes) {
    least = least < lanes ? least : lanes;
    most = most > lanes ? most : lanes;
    // NOLINTNEXTLINE(misc-redundant-expression): true of NaN.
    isNan |= lanes != lanes;
  });
  Range range;
  for (size_t lane = 0; lane < kLanes; ++lane)
    range = {std::min<float>(range.least, least[lane]),
             std::max<float>(range.most, most[lane]),
             range.hasNan || isNan[lane] != 0};
  return range;
}

static double logSumOfExponentials(std::span<const float> logits, float most) {
  // A float sums a block accurately enough, and a double the blocks.
  constexpr size_t kBlock = 256;
  double sum = 0;
  for (size_t first = 0; first < logits.size(); first += kBlock) {
    Floats sums = {};
    forEachVector(
        logits.subspan(first, std::min(kBlock, logits.size() - first)),
        -INFINITY,
        [&](size_t, Floats lanes) { sums += exponential(lanes - most); });
    for (size_t lane = 0; lane < kLanes; ++lane)
      sum += sums[lane];
  }
  return std::log(sum);
}

Status checkSampling(const Sampling &sampling) {
  if (!(sampling.temperature >= 0 && std::isfinite(sampling.temperature)))
    return Error(Code::InvalidArgument, "the temperature is ",
                 sampling.temperature, "; it must be finite, and 0 or more");
  if (sampling.topK < 0)
    return Error(Code::InvalidArgument, "top-k is ", sampling.topK,
                 "; it must be positive, or 0 for no limit");
  if (!(sampling.topP > 0 && sampling.topP <= 1))
    return Error(Code::InvalidArgument, "top-p is ", sampling.topP,
                 "; it must be above 0 and at most 1");
  return {};
}

Sampler::Sampler(int64_t vocabulary)
    : unitMass(0x1p62F /
               static_cast<float>(std::bit_ceil<uint64_t>(vocabulary))),
      weights(vocabulary + kLanes), bucketOf(vocabulary + kLanes),
      buckets(kBuckets) {
  members.reserve(vocabulary);
}

uint64_t Sampler::fillBuckets(std::span<const float> logits, float least,
                              float most, double temperature) {
  // Tokens that are further down have no mass, and share the last bucket.
  constexpr float kDeepest = 44;
  constexpr auto kLast = static_cast<float>(kBuckets - 1);
  auto sharpness =
      static_cast<float>(std::clamp<double>(1 / temperature, FLT_MIN, FLT_MAX));
  float scale =
      -kLast / std::clamp((most - least) * sharpness, 1e-30F, kDeepest);
  forEachVector(logits, most, [&](size_t first, Floats lanes) {
    using Shorts =
        uint16_t __attribute__((vector_size(kLanes * sizeof(uint16_t))));
    Floats power = (lanes - most) * sharpness;
    Floats weight = exponential(power);
    Floats depth = power * scale;
    depth = depth < kLast ? depth : Floats{} + kLast;
    auto bucket = __builtin_convertvector(
        __builtin_convertvector(depth, Integers), Shorts);
    std::memcpy(&weights[first], &weight, sizeof weight);
    std::memcpy(&bucketOf[first], &bucket, sizeof bucket);
  });

  std::ranges::fill(buckets, Bucket());
  uint64_t whole = 0;
  for (size_t token = 0; token < logits.size(); ++token) {
    uint64_t mass = massOf(token);
    Bucket &bucket = buckets[bucketOf[token]];
    bucket = {bucket.count + 1, bucket.mass + mass};
    whole += mass;
  }
  return whole;
}

Sampler::Stop Sampler::descend(std::span<const float> logits, uint64_t count,
                               uint64_t mass) {
  Bucket passed;
  uint16_t index = 0;
  for (; passed.count + buckets[index].count < count &&
         passed.mass + buckets[index].mass < mass;
       ++index)
    passed = {passed.count + buckets[index].count,
              passed.mass + buckets[index].mass};

  members.clear();
  for (auto next = bucketOf.begin(); members.size() < buckets[index].count;
       ++next) {
    next = std::find(next, bucketOf.end(), index);
    members.push_back(next - bucketOf.begin());
  }
  std::ranges::sort(members, [&](uint32_t lhs, uint32_t rhs) {
    return logits[lhs] != logits[rhs] ? logits[lhs] > logits[rhs] : lhs < rhs;
  });
  for (auto token = members.begin();; ++token) {
    passed = {passed.count + 1, passed.mass + massOf(*token)};
    if (passed.count >= count || passed.mass >= mass)
      return {*token, passed.mass};
  }
}

std::optional<Sampler::Choice> Sampler::choose(std::span<const float> logits,
                                               const Sampling &sampling,
                                               int64_t position) {
  auto [least, most, hasNan] = rangeOf(logits);
  if (hasNan || !std::isfinite(most))
    return std::nullopt;

  int64_t token = 0;
  if (sampling.temperature == 0) {
    token = std::ranges::find(logits, most) - logits.begin();
  } else {
    uint64_t mass = fillBuckets(logits, least, most, sampling.temperature);
    if (sampling.topK != 0)
      mass = descend(logits, sampling.topK, mass).mass;
    if (sampling.topP < 1) {
      auto share = static_cast<uint64_t>(
          std::ceil(sampling.topP * static_cast<double>(mass)));
      mass =
          descend(logits, logits.size(), std::clamp<uint64_t>(share, 1, mass))
              .mass;
    }
    __uint128_t bits =
        randomBits({sampling.seed, static_cast<uint64_t>(position)});
    token = descend(logits, logits.size(),
                    1 + static_cast<uint64_t>(bits * mass >> 64))
                .token;
  }
  return Choice{token, double{logits[token]} - most -
                           logSumOfExponentials(logits, most)};
}

} // namespace raddle::runtime
