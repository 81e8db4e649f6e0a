// Signatures travel several to a message.

#include "runtime/job/StepSigner.h"

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

constexpr size_t kMostUnsent = 256;
constexpr double kSendSeconds = 0.5;

StepSigner::StepSigner(const format::Manifest &manifest,
                       const TrainOptions &options, const Placement &placement,
                       const Executor &executor, TrainingLink &link)
    : executor(executor), link(link) {
  if (!options.isMonitored())
    return;
  const format::Training &training = manifest.training();
  bool isGpu = manifest.has_cuda_code();
  telemetry::RankMeter::Settings settings = {
      .governor = {options.energyPolicy, options.maxSlowdownPercent / 100,
                   options.capWatts / deviceCount(manifest)},
      .ratedWatts = training.device_watts(),
      .sharers = isGpu ? 1 : std::max(placement.hostDevices, 1),
      .governs = isGpu || placement.device == 0};
  // A host's processors have one clock for all its stages.
  const auto &clocks = training.stage_clocks();
  if (clocks.size() == manifest.programs_size())
    settings.governor.plannedClock =
        isGpu ? clocks[placement.rank / format::ranksPerStage(manifest)]
              : *std::ranges::max_element(clocks);
  meter.emplace(
      isGpu ? telemetry::openNvmlSensors(placement.device,
                                         manifest.cuda_code().has_emulated())
            : telemetry::openSysfsSensors(),
      settings, [&link, rank = placement.rank](const std::string &text) {
        link.send({Message::Kind::Notice,
                   joinText("warning: rank ", rank, ": ", text)});
      });
}

void StepSigner::beginEpoch() {
  if (!meter)
    return;
  meter->resume();
  signedAt = sentAt = Clock::now();
  awaitedSeconds = link.flight.awaitedSeconds();
  counted = executor.work();
}

Status StepSigner::sign(int64_t step, double dataSeconds) {
  if (!meter)
    return {};
  // A GPU replays most steps without launching their kernels one by one.
  Work before = std::exchange(counted, executor.work());
  if (perStep.bytes == 0)
    perStep = {counted.flops - before.flops, counted.bytes - before.bytes};
  double awaitedBefore =
      std::exchange(awaitedSeconds, link.flight.awaitedSeconds());
  Clock::time_point since = std::exchange(signedAt, Clock::now());
  unsent.push_back(
      {.step = step,
       .seconds = std::chrono::duration<double>(signedAt - since).count(),
       .communicationSeconds = awaitedSeconds - awaitedBefore,
       .dataSeconds = dataSeconds,
       .flops = perStep.flops,
       .bytes = perStep.bytes});
  RADDLE_TRY(meter->sign(unsent.back()));
  if (unsent.size() == kMostUnsent ||
      std::chrono::duration<double>(signedAt - sentAt).count() >= kSendSeconds)
    finish(/*isOver=*/false);
  return {};
}

void StepSigner::finish(bool isOver) {
  if (!unsent.empty())
    link.send({Message::Kind::Signed, packList(std::exchange(unsent, {}))});
  sentAt = Clock::now();
  if (meter && isOver)
    meter->restoreClock();
}

} // namespace raddle::runtime
