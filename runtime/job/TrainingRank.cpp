// Reads a batch, runs a step, and saves, evaluates or stops when that is due.

#include "runtime/job/TrainingRank.h"

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

using Kind = Message::Kind;

constexpr double kDefaultCheckpointSeconds = 600;
constexpr int64_t kTracedSteps = 4;

static std::atomic<bool> isStopRequested = false;

static double secondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

TrainingRank::TrainingRank(const format::PlanFile &plan, int rank,
                           Executor &executor, const SupervisorLink &link,
                           Assignment assignment)
    : manifest(plan.manifest()), rank(rank), executor(executor), link(link),
      assignment(std::move(assignment)),
      ports(manifest, rank, options, this->assignment.start.seed),
      state(plan, rank, executor, link) {}

void TrainingRank::requestStop() { isStopRequested = true; }

Result<Outcome> TrainingRank::run() {
  RADDLE_TRY(load());
  Status status = loop();
  while (state.isSaving())
    link.idle();
  RADDLE_TRY(status);
  if (!divergence)
    return Outcome{progress.step};
  return Outcome{progress.step, /*hasDiverged=*/true, divergence->loss,
                 divergence->lossWeight, divergence->gradientNorm};
}

Status TrainingRank::load() {
  DataOptions dataOptions = options.dataOptions();
  dataOptions.batchSize = progress.globalBatch;
  RADDLE_ASSIGN(data, Dataset::open(options.dataPath, manifest, dataOptions));
  if (std::cmp_not_equal(data->rowCount(), progress.dataRows))
    return Error(Code::Io, options.dataPath,
                 " has changed since the job began");
  if (!options.evaluationPath.empty()) {
    RADDLE_ASSIGN(evaluationData,
                  Dataset::open(options.evaluationPath, manifest, dataOptions));
  }
  RowOrder order = {data->rowCount()};
  if (progress.isShuffled)
    order.seed = progress.seed;
  batches.emplace(*data, order, progress.rowsConsumed);
  RADDLE_TRY(state.load(assignment));
  savedAt = Clock::now();
  return {};
}

bool TrainingRank::isDue(std::optional<int64_t> interval) const {
  return interval && progress.step % *interval == 0;
}

Status TrainingRank::loop() {
  if (!options.tracePath.empty()) {
    Recorder recorder(rank);
    executor.recordTo(&recorder);
    Status status = trainUntil(progress.step + kTracedSteps);
    executor.recordTo(nullptr);
    RADDLE_TRY(status);
    link.sendSpans(recorder);
  }
  RADDLE_TRY(trainUntil(options.steps));
  RADDLE_TRY(save());
  return evaluate();
}

Status TrainingRank::trainUntil(int64_t last) {
  while (progress.step < std::min(last, options.steps) && !isStopping) {
    RADDLE_TRY(trainOneStep());
    if (progress.step < options.steps && isDue(options.evaluateEvery))
      RADDLE_TRY(evaluate());
  }
  return {};
}

Result<Votes> TrainingRank::castVotes() const {
  while (link.hasMessage()) {
    RADDLE_ASSIGN(Message message, link.receive());
    if (message.kind == Kind::Stop)
      requestStop();
  }
  double saveSeconds = options.checkpointSeconds.value_or(
      options.checkpointEvery ? INFINITY : kDefaultCheckpointSeconds);
  return Votes{.stop = isStopRequested,
               .save = secondsSince(savedAt) >= saveSeconds};
}

Status TrainingRank::trainOneStep() {
  Clock::time_point start = Clock::now();
  int64_t step = progress.step + 1;
  RADDLE_ASSIGN(auto batch, batches->next());
  RADDLE_ASSIGN(Votes votes, castVotes());
  RADDLE_TRY(ports.bind(batch, StepPorts::Mode::Train, step, votes));

  StepOutputs outputs;
  auto commit = [&](const std::byte *outputBlock) -> Status {
    outputs = ports.read(outputBlock);
    if (std::isfinite(outputs.loss) && std::isfinite(outputs.gradientNorm))
      return {};
    divergence = outputs;
    return Error(Code::Interrupted, "the step is not finite");
  };
  auto checkpoint = [&]() -> Status {
    progress.step = step;
    progress.rowsConsumed += progress.globalBatch;
    if (rank == 0)
      link.send(Message::of(
          Kind::Stepped,
          StepReport{step, outputs.loss, options.schedule().rateAt(step),
                     outputs.gradientNorm, secondsSince(start),
                     data->batchTokens()}));
    return isDue(options.checkpointEvery) || outputs.votes.save ? save()
                                                                : Status();
  };
  Status status =
      executor.train(ports.binding(), ports.inputs(), {commit, checkpoint});
  if (!status.ok() && !divergence)
    return status.error().within("step ", step);

  // A rank that is alone need not wait a step for its vote to be counted.
  if (deviceCount(manifest) == 1) {
    RADDLE_ASSIGN(outputs.votes, castVotes());
  }
  isStopping = divergence || outputs.votes.stop;
  return {};
}

Status TrainingRank::evaluate() {
  if (!evaluationData || isStopping)
    return {};
  Clock::time_point start = Clock::now();
  uint64_t rowCount = evaluationData->rowCount();
  uint64_t batchRows = evaluationData->batchRows();
  Prefetcher evaluationBatches(*evaluationData, {rowCount}, /*position=*/0);
  double lossSum = 0;
  double weightSum = 0;
  for (uint64_t left = rowCount / batchRows; left > 0; --left) {
    if (isStopping)
      return {};
    RADDLE_ASSIGN(auto batch, evaluationBatches.next());
    RADDLE_ASSIGN(Votes votes, castVotes());
    RADDLE_TRY(
        ports.bind(batch, StepPorts::Mode::Evaluate, progress.step, votes));
    Result<std::byte *> outputBlock =
        executor.evaluate(ports.binding(), ports.inputs());
    if (!outputBlock.ok())
      return outputBlock.error().within("evaluating on ",
                                        options.evaluationPath);
    StepOutputs outputs = ports.read(*outputBlock);
    // The mean of no terms is NaN.
    if (outputs.lossWeight != 0) {
      lossSum += outputs.loss * outputs.lossWeight;
      weightSum += outputs.lossWeight;
    }
    isStopping = outputs.votes.stop;
  }
  uint64_t leftOver = rowCount % batchRows;
  if (rank == 0)
    link.send(Message::of(Kind::Evaluated,
                          EvaluationReport{progress.step, lossSum / weightSum,
                                           rowCount - leftOver, leftOver,
                                           secondsSince(start)}));
  return {};
}

Status TrainingRank::save() {
  if (options.checkpointFolder.empty() || savedStep == progress.step)
    return {};
  Clock::time_point start = Clock::now();
  link.send(Message::of(Kind::SaveDue, progress));
  for (;;) {
    RADDLE_ASSIGN(Message message, link.receive());
    if (message.kind == Kind::Stop) {
      requestStop();
      continue;
    }
    RADDLE_TRY(state.save(message.text, progress.step, start));
    savedStep = progress.step;
    savedAt = Clock::now();
    return {};
  }
}

} // namespace raddle::runtime
