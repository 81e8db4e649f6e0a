// Chooses a token from its logits.

#ifndef RADDLE_RUNTIME_GENERATE_SAMPLER_H
#define RADDLE_RUNTIME_GENERATE_SAMPLER_H

#include "runtime/format/Status.h"
#include "runtime/generate/Request.h"

#include <optional>
#include <span>

namespace raddle::runtime {

/// Whether a `Sampler` can take the settings.
Status checkSampling(const Sampling &sampling);

/// It holds only scratch memory: a choice depends on the arguments alone.
class Sampler {
public:
  struct Choice {
    int64_t token = 0;
    /// At a temperature of 1, with no limits.
    double logProbability = 0;
  };

  explicit Sampler(int64_t vocabulary);

  /// Of equal logits, the lowest token ranks first. A logit of minus infinity
  /// rules its token out. There is no choice if all are, or if any is NaN or
  /// plus infinity.
  std::optional<Choice> choose(std::span<const float> logits,
                               const Sampling &sampling, int64_t position);

private:
  /// Tokens of similar logits. A mass is a probability times a large number:
  /// sums of integers are the same in any order.
  struct Bucket {
    uint64_t count = 0;
    uint64_t mass = 0;
  };
  struct Stop {
    int64_t token = 0;
    /// Of that token and of all those that rank before it.
    uint64_t mass = 0;
  };

  /// Returns the whole mass.
  uint64_t fillBuckets(std::span<const float> logits, float least, float most,
                       double temperature);
  uint64_t massOf(size_t token) const {
    return static_cast<int64_t>(weights[token] * unitMass);
  }
  /// Goes from the likeliest token down, until it has either that count or that
  /// mass, which is from 1 to the whole.
  Stop descend(std::span<const float> logits, uint64_t count, uint64_t mass);

  /// That of the likeliest token.
  float unitMass;
  std::vector<float> weights;
  std::vector<uint16_t> bucketOf;
  std::vector<Bucket> buckets;
  std::vector<uint32_t> members;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_SAMPLER_H
