// Reads a batch, runs a step, and saves, evaluates or stops when that is due.

#include "runtime/job/TrainingRank.h"

#include "runtime/format/Manifest.h"
#include "runtime/job/SpanMessages.h"

#include <bit>

namespace raddle::runtime {

using Kind = Message::Kind;

/// More than fit into the buffers on the way to the supervisor.
constexpr size_t kHistoryLength = 4096;
/// About this many ranks, evenly spread, retell it. More would add nothing.
constexpr int kHistorians = 8;
constexpr int64_t kTracedSteps = 4;

TrainingRank::TrainingRank(const format::PlanFile &plan,
                           const Placement &placement, Executor &executor,
                           TrainingLink &link, Assignment assignment)
    : manifest(plan.manifest()), rank(placement.rank), executor(executor),
      link(link), assignment(std::move(assignment)),
      ports(manifest, rank, options, this->assignment.start.seed),
      state(plan, rank, executor, link),
      signer(manifest, options, placement, executor, link) {}

Status TrainingRank::open(const format::FileDescriptor &snapshots) {
  DataOptions dataOptions = options.dataOptions();
  dataOptions.batchSize = assignment.start.globalBatch;
  RADDLE_ASSIGN(data, Dataset::open(options.dataPath, manifest, dataOptions));
  if (std::cmp_not_equal(data->rowCount(), assignment.start.dataRows))
    return Error(Code::Io, options.dataPath,
                 " has changed since the job began");
  if (!options.evaluationPath.empty()) {
    RADDLE_ASSIGN(evaluationData,
                  Dataset::open(options.evaluationPath, manifest, dataOptions));
  }
  savedAt = Clock::now();
  return state.open(options, snapshots);
}

Status TrainingRank::rollForward(const Order &order) {
  if (stand.step == order.step)
    return {};
  stand = {};
  RADDLE_TRY(executor.rollForward(ports.binding(), ports.inputs(),
                                  order.gradientNorm));
  stand.step = order.step;
  return {};
}

void TrainingRank::tell(Message message) {
  if (rank == 0)
    link.send(message);
  if (history.size() == kHistoryLength)
    history.pop_front();
  history.emplace_back(lastStep(), std::move(message));
}

void TrainingRank::retell(int64_t loggedStep) const {
  if (rank % std::max(deviceCount(manifest) / kHistorians, 1) != 0)
    return;
  for (const auto &[step, message] : history)
    if (step >= loggedStep)
      link.send(message);
}

Status TrainingRank::lend(const Briefing &briefing) {
  RADDLE_TRY(rollForward(briefing.order));
  state.beginEpoch(briefing.sharers);
  return state.snapshot({lastStep(), briefing.order.generation},
                        /*isLoan=*/true);
}

Status TrainingRank::restore(const Briefing &briefing) {
  const Order &order = briefing.order;
  state.beginEpoch(briefing.sharers);
  std::erase_if(history, [&](const auto &told) {
    return told.first > (told.second.kind == Kind::Evaluated
                             ? order.evaluatedStep
                             : order.step);
  });
  if (order.keepsState) {
    RADDLE_TRY(rollForward(order));
  } else {
    stand = {};
    RADDLE_TRY(order.level == RecoveryLevel::Weights
                   ? state.loadFirstValues(options.weightsPath)
               : order.level == RecoveryLevel::Checkpoint
                   ? state.loadCheckpoint(briefing.checkpointPath)
                   : state.loadSnapshot({order.step, order.generation}));
  }
  stand = {order.step};
  RowOrder rows = {data->rowCount()};
  if (assignment.start.isShuffled)
    rows.seed = assignment.start.seed;
  batches.emplace(*data, rows,
                  assignment.progressAfter(order.step).rowsConsumed);
  return {};
}

Status TrainingRank::awaitSave() {
  return link.await([this] { return !state.isSaving(); });
}

bool TrainingRank::isDue(std::optional<int64_t> interval) const {
  return interval.value_or(0) != 0 && lastStep() % *interval == 0;
}

Result<Outcome> TrainingRank::run(const Order &order) {
  savedStep = order.savedStep;
  evaluatedStep = order.evaluatedStep;
  generation = order.generation;
  awaitsKept = order.awaitsKept;
  unkeptStep = -1;
  isStopping = false;
  divergence.reset();

  // A fault may have come between a step and what was due after it.
  if (!order.isAtStart) {
    if (order.owesSave || isDue(options.checkpointEvery))
      RADDLE_TRY(save());
    RADDLE_TRY(evaluateIfDue());
  }
  signer.beginEpoch();
  if (order.traces)
    RADDLE_TRY(trace());
  Status trained = trainUntil(options.steps);
  signer.finish(/*isOver=*/trained.ok());
  RADDLE_TRY(trained);
  RADDLE_TRY(save());
  if (state.auditedStep() != lastStep())
    RADDLE_TRY(state.audit(lastStep()));
  RADDLE_TRY(evaluate());
  RADDLE_TRY(awaitSave());
  if (!divergence)
    return Outcome{lastStep()};
  return Outcome{lastStep(), /*hasDiverged=*/true, divergence->loss,
                 divergence->lossWeight, divergence->gradientNorm};
}

Status TrainingRank::trace() {
  Recorder recorder(rank);
  executor.recordTo(&recorder);
  Status status = trainUntil(lastStep() + kTracedSteps);
  executor.recordTo(nullptr);
  RADDLE_TRY(status);
  for (Message &message : encodeSpans(recorder.takeSpans()))
    link.send(std::move(message));
  return {};
}

Status TrainingRank::trainUntil(int64_t last) {
  while (lastStep() < std::min(last, options.steps) && !isStopping) {
    RADDLE_TRY(trainOneStep());
    RADDLE_TRY(evaluateIfDue());
  }
  return {};
}

Votes TrainingRank::castVotes() const {
  double saveSeconds = options.checkpointSeconds.value_or(
      options.checkpointEvery ? INFINITY : link.intervals().checkpointSeconds);
  return {.stop = TrainingLink::isStopRequested(),
          .save = secondsSince(savedAt) >= saveSeconds,
          .delaySnapshot = !isSnapshotKept() || !state.affordsSnapshot()};
}

Result<uint64_t> TrainingRank::digest(const StepOutputs &outputs) {
  RADDLE_ASSIGN(uint64_t gradients, state.hashGradients());
  std::array words = {gradients, std::bit_cast<uint64_t>(outputs.loss),
                      std::bit_cast<uint64_t>(outputs.gradientNorm)};
  return format::checksum(std::as_bytes(std::span(words)));
}

Result<uint64_t> TrainingRank::rehearse() {
  std::optional<Result<uint64_t>> result;
  auto stopShort = [&](const std::byte *outputBlock) -> Status {
    result = digest(ports.read(outputBlock));
    return Error(Code::Interrupted, "the step is only rehearsed");
  };
  Status status = executor.train(ports.binding(), ports.inputs(), {stopShort});
  return result ? *result : status.error().within("step ", lastStep() + 1);
}

Status TrainingRank::trainOneStep() {
  if (link.isHalted())
    return FlightRecorder::interruption();
  Clock::time_point start = Clock::now();
  int64_t step = lastStep() + 1;
  link.flight.beginStep(step);
  RADDLE_ASSIGN(auto batch, batches->next());
  double dataSeconds = secondsSince(start);
  RADDLE_TRY(ports.bind(batch, StepPorts::Mode::Train, step, castVotes()));

  std::optional<uint64_t> rehearsed;
  if (options.replayEvery && step % *options.replayEvery == 0) {
    RADDLE_ASSIGN(rehearsed, rehearse());
  }

  StepOutputs outputs;
  auto commit = [&](const std::byte *outputBlock) -> Status {
    outputs = ports.read(outputBlock);
    if (rehearsed) {
      RADDLE_ASSIGN(uint64_t replayed, digest(outputs));
      if (replayed != *rehearsed) {
        link.send(Message::of(Kind::Mismatch, step));
        return FlightRecorder::interruption();
      }
    }
    if (!std::isfinite(outputs.loss) || !std::isfinite(outputs.gradientNorm)) {
      divergence = outputs;
      stand.canRollForward = false;
      return Error(Code::Interrupted, "the step is not finite");
    }
    // Half an update is no state at all, so it is not interrupted.
    stand = {.lastCommit = {step, outputs.loss, options.schedule().rateAt(step),
                            outputs.gradientNorm, secondsSince(start),
                            data->batchTokens()}};
    link.flight.setShielded(true);
    return {};
  };
  auto checkpoint = [&] {
    stand.step = step;
    stand.lastCommit.seconds = secondsSince(start);
    tell(Message::of(Kind::Stepped, stand.lastCommit));
    return keepState(outputs.votes);
  };
  // Rolling forward would skip the comparison with the rehearsal.
  stand.canRollForward = executor.canRollForward() && !rehearsed;
  Status status =
      executor.train(ports.binding(), ports.inputs(), {commit, checkpoint});
  link.flight.setShielded(false);
  if (!status.ok() && !divergence)
    return status.error().within("step ", step);

  // A rank that is alone need not wait a step for its vote to be counted.
  if (deviceCount(manifest) == 1)
    outputs.votes = castVotes();
  isStopping = divergence || outputs.votes.stop;
  return signer.sign(step, dataSeconds);
}

Status TrainingRank::snapshot() {
  // Every rank had written the last one before this step could commit.
  RADDLE_TRY(link.await([this] { return isSnapshotKept(); }));
  generation ^= 1;
  if (awaitsKept)
    unkeptStep = lastStep();
  return state.snapshot({lastStep(), generation}, /*isLoan=*/false);
}

Status TrainingRank::keepState(Votes votes) {
  if (options.snapshotEvery ? isDue(options.snapshotEvery)
                            : !votes.delaySnapshot)
    RADDLE_TRY(snapshot());
  if (isDue(options.checkpointEvery) || votes.save)
    RADDLE_TRY(save());
  return isDue(options.verifyEvery) && state.auditedStep() != lastStep()
             ? state.audit(lastStep())
             : Status();
}

Status TrainingRank::evaluateIfDue() {
  return lastStep() < options.steps && isDue(options.evaluateEvery) ? evaluate()
                                                                    : Status();
}

Status TrainingRank::evaluate() {
  if (!evaluationData || isStopping || evaluatedStep == lastStep())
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
    if (link.isHalted())
      return FlightRecorder::interruption();
    link.flight.noteProgress();
    RADDLE_ASSIGN(auto batch, evaluationBatches.next());
    RADDLE_TRY(
        ports.bind(batch, StepPorts::Mode::Evaluate, lastStep(), castVotes()));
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
  tell(Message::of(Kind::Evaluated,
                   EvaluationReport{lastStep(), lossSum / weightSum,
                                    rowCount - leftOver, leftOver,
                                    secondsSince(start)}));
  return {};
}

Status TrainingRank::save() {
  if (options.checkpointFolder.empty() || savedStep == lastStep())
    return {};
  Clock::time_point start = Clock::now();
  RADDLE_TRY(awaitSave());
  link.send(Message::of(Kind::SaveDue, assignment.progressAfter(lastStep())));
  RADDLE_ASSIGN(Message staging, link.receive());
  RADDLE_TRY(state.save(staging.text, lastStep(), start));
  savedStep = lastStep();
  savedAt = Clock::now();
  return {};
}

} // namespace raddle::runtime
