// The value of each `Port::Setting` at each step.

#include "runtime/job/StepPorts.h"

#include "runtime/data/Random.h"

#include <cstring>

namespace raddle::runtime {

using namespace format;

StepPorts::StepPorts(const Manifest &manifest, int rank,
                     const TrainOptions &options, uint64_t seed)
    : manifest(manifest), options(options), seed(seed), bound(manifest, rank),
      values(manifest.inputs_size()), addresses(values.size()) {}

double StepPorts::numberFor(Port::Setting setting, int64_t step) const {
  switch (setting) {
  case Port::STEP:
    return static_cast<double>(step);
  case Port::LEARNING_RATE:
    return options.schedule().rateAt(step);
  case Port::WEIGHT_DECAY:
    return options.weightDecay.value_or(
        manifest.training().optimizer() == Training::ADAMW ? 0.01 : 0);
  case Port::MOMENTUM:
    return options.momentum;
  case Port::DAMPENING:
    return options.dampening;
  case Port::NESTEROV:
    return options.usesNesterov;
  case Port::BETA1:
    return options.beta1;
  case Port::BETA2:
    return options.beta2;
  case Port::EPSILON:
    return options.epsilon;
  case Port::MAX_GRADIENT_NORM:
    return options.maxGradientNorm;
  default: // A valid plan has no other input.
    return NAN;
  }
}

Status StepPorts::bind(std::span<const TensorView> batch, Mode mode,
                       int64_t step, Votes votes) {
  tensors.assign(batch.begin(), batch.end());
  uint64_t keyCount = 0;
  for (int index = 0; index < manifest.inputs_size(); ++index) {
    const Port &port = manifest.inputs(index);
    Value &value = values[index];
    TensorView tensor = {port.name(), F64};
    switch (port.setting()) {
    case Port::DATA:
      continue;
    case Port::IS_TRAINING:
      tensor.type = BOOL;
      value = {.flag = mode == Mode::Train};
      break;
    case Port::RANDOM_KEY:
      tensor.type = I64;
      value = {.key =
                   randomBits({seed, static_cast<uint64_t>(step), keyCount++})};
      break;
    case Port::VOTES:
      tensor.shape = {&kVoteCount, 1};
      value = {.numbers = {votes.stop ? 1.0 : 0, votes.save ? 1.0 : 0,
                           votes.delaySnapshot ? 1.0 : 0}};
      break;
    default:
      value = {.numbers = {numberFor(port.setting(), step)}};
    }
    tensor.bytes = std::as_bytes(std::span(&value, 1))
                       .first(*denseSizeBytes(tensor.type, tensor.shape));
    tensors.push_back(tensor);
  }
  RADDLE_TRY(bound.bindInputs(tensors));
  for (size_t index = 0; index < addresses.size(); ++index)
    addresses[index] = bound.tensors()[index].bytes.data();
  return {};
}

StepOutputs StepPorts::read(const std::byte *outputBlock) const {
  StepOutputs outputs;
  for (int index = 0; index < manifest.outputs_size(); ++index) {
    const PortBlock::Entry &entry = bound.outputs().entries[index];
    std::array<double, kVoteCount> numbers = {};
    std::memcpy(numbers.data(), outputBlock + entry.offsetBytes,
                std::min(entry.sizeBytes, sizeof(numbers)));
    Port::Setting setting = manifest.outputs(index).setting();
    if (setting == Port::LOSS)
      outputs.loss = numbers[0];
    else if (setting == Port::LOSS_WEIGHT)
      outputs.lossWeight = numbers[0];
    else if (setting == Port::GRADIENT_NORM)
      outputs.gradientNorm = numbers[0];
    else if (setting == Port::VOTES)
      outputs.votes = {.stop = numbers[0] > 0,
                       .save = numbers[1] > 0,
                       .delaySnapshot = numbers[2] > 0};
  }
  return outputs;
}

} // namespace raddle::runtime
