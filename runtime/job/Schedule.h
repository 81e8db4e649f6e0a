// How the learning rate changes from step to step.

#ifndef RADDLE_RUNTIME_JOB_SCHEDULE_H
#define RADDLE_RUNTIME_JOB_SCHEDULE_H

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace raddle::runtime {

enum class Decay : uint8_t { None, Cosine, Linear };

/// The schedules of the transformers library, which start warming up from 0.
struct Schedule {
  double peakRate = 0;
  int64_t warmUpSteps = 0;
  Decay decay = Decay::None;
  /// Includes the warm-up. After this many steps the rate stays at `finalRate`.
  int64_t decaySteps = 0;
  double finalRate = 0;

  /// Steps count from 1.
  double rateAt(int64_t step) const {
    auto ratio = [](int64_t part, int64_t whole) {
      return static_cast<double>(part) /
             static_cast<double>(std::max<int64_t>(whole, 1));
    };
    int64_t done = step - 1;
    if (done < warmUpSteps)
      return peakRate * ratio(done, warmUpSteps);
    if (decay == Decay::None)
      return peakRate;
    if (done >= decaySteps)
      return finalRate;
    double progress = ratio(done - warmUpSteps, decaySteps - warmUpSteps);
    double left = decay == Decay::Linear
                      ? 1 - progress
                      : (1 + std::cos(std::numbers::pi * progress)) / 2;
    return std::lerp(finalRate, peakRate, left);
  }
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SCHEDULE_H
