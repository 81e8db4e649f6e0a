// Gives a training plan its inputs, and reads its outputs.

#ifndef RADDLE_RUNTIME_JOB_STEPPORTS_H
#define RADDLE_RUNTIME_JOB_STEPPORTS_H

#include "runtime/exec/Binding.h"
#include "runtime/job/TrainOptions.h"

#include <array>

namespace raddle::runtime {

/// What a rank wishes for; or, as an output, what any rank does.
struct Votes {
  bool stop = false;
  bool save = false;
  /// It is too soon after the last.
  bool delaySnapshot = false;
};

/// The same on every rank.
struct StepOutputs {
  double loss = 0;
  double lossWeight = 0;
  double gradientNorm = 0;
  Votes votes;
};

class StepPorts {
public:
  enum class Mode : uint8_t { Train, Evaluate };

  /// `manifest` and `options` must outlive it.
  StepPorts(const format::Manifest &manifest, int rank,
            const TrainOptions &options, uint64_t seed);

  /// Checks `batch` against the plan, and joins it with the settings of `step`.
  Status bind(std::span<const format::TensorView> batch, Mode mode,
              int64_t step, Votes votes);
  const Binding &binding() const { return bound; }
  std::span<const std::byte *const> inputs() const { return addresses; }

  StepOutputs read(const std::byte *outputBlock) const;

private:
  static constexpr int64_t kVoteCount = 4;
  union Value {
    std::array<double, kVoteCount> numbers;
    uint64_t key;
    bool flag;
  };

  double numberFor(format::Port::Setting setting, int64_t step) const;

  const format::Manifest &manifest;
  const TrainOptions &options;
  uint64_t seed;
  Binding bound;
  /// One for each input.
  std::vector<Value> values;
  std::vector<const std::byte *> addresses;
  std::vector<format::TensorView> tensors;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_STEPPORTS_H
