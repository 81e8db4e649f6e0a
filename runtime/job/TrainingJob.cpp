// The supervisor: finds where the job stands, starts the ranks from there, and
// acts on their reports.

#include "runtime/job/TrainingJob.h"

#include "runtime/data/Dataset.h"
#include "runtime/job/SaveCoordinator.h"
#include "runtime/job/SpanMessages.h"
#include "runtime/job/StepPorts.h"

#include <filesystem>

namespace raddle::runtime {

using checkpoint::Progress;
using format::PlanFile;
using Kind = Message::Kind;

/// How often the observer is asked whether to stop, when nothing happens.
constexpr std::chrono::milliseconds kTick(50);

static Error describeDivergence(const Outcome &outcome) {
  bool isLossFinite = std::isfinite(outcome.loss);
  double value = isLossFinite ? outcome.gradientNorm : outcome.loss;
  return Error(
      Code::InvalidArgument, "step ", outcome.lastStep + 1,
      " has a non-finite ", isLossFinite ? "gradient norm (" : "loss (",
      std::isnan(value) ? "NaN" : joinText(value),
      "), so training stopped before its update; ",
      outcome.lossWeight == 0
          ? "no label of its batch counts, so remove such rows from the data"
          : "check the data, lower --lr, or use --warmup-steps or --clip-norm");
}

namespace {
/// The life of one group of workers. It is disposable: all that outlasts it is
/// in the checkpoint folder and the log.
class Attempt {
public:
  Attempt(checkpoint::Folder *folder, const EventLog &log,
          TrainingObserver &observer)
      : folder(folder), log(log), observer(observer) {}

  Result<Outcome> run(const PlanFile &plan, const Assignment &assignment) {
    RADDLE_ASSIGN(SessionOptions session,
                  assignment.options.sessionOptions().resolve(plan.manifest()));
    if (folder)
      saves.emplace(*folder, assignment.options.keep, log, observer);
    if (const std::string &path = assignment.options.tracePath; !path.empty()) {
      RADDLE_ASSIGN(traceFile, format::OutputFile::create(path));
    }
    RADDLE_ASSIGN(workers, WorkerGroup::start(plan, session));
    for (int slot = 0; pid_t pid : workers->processIds())
      RADDLE_TRY(log.worker(slot++, pid));
    if (observer.wantsStop())
      return Outcome{assignment.start.step};

    workers->broadcast(assignment.encode());
    // A rank reports its last shard before it is done.
    while (doneCount < workers->size()) {
      RADDLE_TRY(workers->listen(kTick, std::bind_front(&Attempt::act, this)));
      relayStop();
    }
    return outcome;
  }

private:
  void relayStop() {
    if (!isStopping && observer.wantsStop()) {
      isStopping = true;
      workers->broadcast({Kind::Stop});
    }
  }

  /// A job does not stop for want of its trace.
  void writeTrace() {
    if (Status status = std::exchange(trace, {}).write(*std::move(traceFile));
        !status.ok())
      observer.notice("warning: " + status.error().message());
  }

  Status act(int rank, const Message &message) {
    switch (message.kind) {
    case Kind::Stepped:
      RADDLE_TRY(log.step(message.as<StepReport>()));
      observer.afterStep(message.as<StepReport>());
      break;
    case Kind::Evaluated:
      RADDLE_TRY(log.evaluation(message.as<EvaluationReport>()));
      observer.afterEvaluation(message.as<EvaluationReport>());
      break;
    case Kind::SaveDue:
      RADDLE_TRY(saves->onSaveDue(*workers, rank, message.as<Progress>()));
      break;
    case Kind::ShardWritten:
      RADDLE_TRY(saves->onShardWritten(*workers, message.as<ShardReport>()));
      break;
    case Kind::Spans:
      decodeSpans(message, trace);
      if (message.text.empty() && ++tracedCount == workers->size())
        writeTrace();
      break;
    case Kind::Done:
      outcome = message.as<Outcome>();
      ++doneCount;
      break;
    default:
      break;
    }
    relayStop();
    return {};
  }

  checkpoint::Folder *folder;
  const EventLog &log;
  TrainingObserver &observer;
  std::optional<SaveCoordinator> saves;
  /// They may be writing a save, so they end before it is abandoned.
  std::unique_ptr<WorkerGroup> workers;
  bool isStopping = false;
  int doneCount = 0;
  Outcome outcome;
  std::optional<format::OutputFile> traceFile;
  cluster::Trace trace;
  int tracedCount = 0;
};

/// Refuses all that it can before a worker starts.
class Job {
public:
  Job(const PlanFile &plan, const TrainOptions &options,
      TrainingObserver &observer)
      : plan(plan), observer(observer), assignment{options} {}

  Result<int64_t> run() {
    RADDLE_TRY(plan.firstValues(options.weightsPath));
    RADDLE_TRY(resume());
    RADDLE_TRY(checkData());
    RADDLE_TRY(checkIsNoInput(options.logPath, "--log"));
    RADDLE_TRY(checkIsNoInput(options.tracePath, "--trace"));
    RADDLE_ASSIGN(EventLog log, EventLog::open(options.logPath));

    bool isFinished = start.step >= options.steps;
    if (isResumed())
      notice(isFinished ? "nothing is left to train after" : "resuming after",
             " step ", start.step, ", from ", assignment.checkpointPath);
    if (isFinished && options.evaluationPath.empty())
      return start.step;
    if (!folder && !isFinished)
      notice("the trained weights will not be saved; to keep them, give "
             "--checkpoint DIR");

    Result<Outcome> outcome =
        Attempt(folder ? &*folder : nullptr, log, observer)
            .run(plan, assignment);
    if (!outcome.ok()) {
      const Error &error = outcome.error();
      // The fault matters more than a failure to log it.
      if (error.code() == Code::PeerLost && error.suspect())
        std::ignore = log.fault(*error.suspect(), error.message());
      return error;
    }
    if (outcome->hasDiverged)
      return describeDivergence(*outcome);
    return outcome->lastStep;
  }

private:
  template <typename... Pieces> void notice(const Pieces &...pieces) {
    observer.notice(joinText(pieces...));
  }

  bool isResumed() const { return !assignment.checkpointPath.empty(); }

  Status checkIsNoInput(const std::string &path, const char *option) const {
    std::error_code ignored;
    for (const std::string &input :
         {plan.path(), options.dataPath, options.evaluationPath,
          options.weightsPath})
      if (std::filesystem::equivalent(path, input, ignored))
        return Error(Code::InvalidArgument, "the job would write to ", input,
                     ", which it reads; give ", option, " another file");
    return {};
  }

  Status resume() {
    start.seed = options.seed.value_or(0);
    start.isShuffled = options.shuffles.value_or(false);
    if (options.checkpointFolder.empty())
      return {};
    RADDLE_ASSIGN(folder,
                  checkpoint::Folder::open(
                      options.checkpointFolder, plan.manifest().training(),
                      [this](const std::string &text) { notice(text); }));
    RADDLE_ASSIGN(auto newest, folder->resume());
    if (!newest)
      return {};
    start = newest->progress();
    assignment.checkpointPath = newest->path();

    auto conflict = [&](const char *option, const auto &...how) {
      return Error(Code::InvalidArgument, newest->path(), " was trained ",
                   how..., "; leave out ", option,
                   " to resume it, or name another --checkpoint folder");
    };
    if (options.seed.value_or(start.seed) != start.seed)
      return conflict("--seed", "with seed ", start.seed, ", not ",
                      *options.seed);
    if (options.shuffles.value_or(start.isShuffled) != start.isShuffled)
      return conflict("--shuffle", start.isShuffled ? "with" : "without",
                      " shuffling");
    return {};
  }

  /// Opens the data, and tries its first batch on the plan's inputs.
  Result<Dataset> openData(const std::string &path,
                           const DataOptions &dataOptions) const {
    RADDLE_ASSIGN(Dataset data,
                  Dataset::open(path, plan.manifest(), dataOptions));
    Batch batch;
    RADDLE_TRY(data.read({data.rowCount()}, /*position=*/0, batch));
    StepPorts ports(plan.manifest(), /*rank=*/0, options, start.seed);
    if (Status status = ports.bind(batch.tensors, StepPorts::Mode::Train,
                                   /*step=*/1, Votes());
        !status.ok())
      return status.error().within("a batch of ", path);
    return data;
  }

  Status checkData() {
    DataOptions dataOptions = options.dataOptions();
    if (isResumed() && !dataOptions.batchSize &&
        !findFixedExtent(plan.manifest(), /*dim=*/0))
      dataOptions.batchSize = start.globalBatch;
    RADDLE_ASSIGN(Dataset data, openData(options.dataPath, dataOptions));
    bool hasTokenFile = data.isTokenFile();
    if (!options.evaluationPath.empty()) {
      RADDLE_ASSIGN(Dataset held,
                    openData(options.evaluationPath, dataOptions));
      hasTokenFile |= held.isTokenFile();
      if (held.rowCount() < held.batchRows())
        return Error(Code::InvalidArgument, options.evaluationPath, " has ",
                     held.rowCount(),
                     " row(s), but evaluation needs at least "
                     "one batch of ",
                     held.batchRows());
    }
    for (const char *name : {"labels", "token-type"})
      if (options.given.contains(name) && !hasTokenFile)
        return Error(Code::InvalidArgument, "--", name,
                     " is for a token file, but ", options.dataPath,
                     " is a safetensors file; leave it out");

    auto adopt = [&](int64_t &saved, uint64_t now, const char *what) {
      if (isResumed() && std::cmp_not_equal(saved, now))
        notice("warning: ", what, " has ", now, " rows, but had ", saved,
               " when step ", start.step,
               " was saved, so the steps will "
               "differ from that run's; reading goes on after the ",
               start.rowsConsumed, " rows read so far");
      saved = static_cast<int64_t>(now);
    };
    adopt(start.globalBatch, data.batchRows(), "a batch");
    adopt(start.dataRows, data.rowCount(), "the data");
    return {};
  }

  const PlanFile &plan;
  TrainingObserver &observer;
  Assignment assignment;
  const TrainOptions &options = assignment.options;
  Progress &start = assignment.start;
  std::optional<checkpoint::Folder> folder;
};
} // namespace

Status checkTrains(const PlanFile &plan) {
  if (plan.manifest().has_training())
    return {};
  return Error(Code::InvalidArgument, plan.path(),
               " is a plan for inference; to train the model, translate it "
               "with --mode train");
}

Result<int64_t> train(const PlanFile &plan, const TrainOptions &options,
                      TrainingObserver &observer) {
  RADDLE_TRY(checkTrains(plan));
  RADDLE_TRY(options.check(plan.manifest().training().optimizer()));
  return Job(plan, options, observer).run();
}

} // namespace raddle::runtime
