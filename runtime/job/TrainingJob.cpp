// Finds where the job stands, and checks its data, before any worker starts.

#include "runtime/job/TrainingJob.h"

#include "runtime/data/Dataset.h"
#include "runtime/job/Layouts.h"
#include "runtime/job/StepPorts.h"
#include "runtime/job/node/Node.h"
#include "runtime/storage/Transfer.h"
#include "runtime/telemetry/Ledger.h"

#include <filesystem>

namespace raddle::runtime {

using checkpoint::Progress;
using format::PlanFile;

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
/// Refuses all that it can before a worker starts.
class Job {
public:
  Job(const PlanFile &plan, const TrainOptions &options,
      TrainingObserver &observer)
      : plan(plan), observer(observer), assignment{options} {}

  Result<int64_t> run(Term &term) {
    RADDLE_TRY(plan.firstValues(options.weightsPath));
    RADDLE_TRY(resume());
    RADDLE_TRY(checkData());
    RADDLE_TRY(checkIsNoInput(options.logPath, "--log"));
    RADDLE_TRY(checkIsNoInput(options.tracePath, "--trace"));
    RADDLE_TRY(checkIsNoInput(options.signaturesPath, "--signatures"));
    RADDLE_TRY(checkIsNoInput(options.metricsPath, "--metrics"));
    RADDLE_ASSIGN(EventLog log, EventLog::open(options.logPath));

    bool isFinished = start.step >= options.steps;
    if (isResumed())
      notice(isFinished ? "nothing is left to train after" : "resuming after",
             " step ", start.step, ", from ", checkpointPath);
    if (isFinished && options.evaluationPath.empty())
      return start.step;
    if (!folder && !isFinished)
      notice("the trained weights will not be saved; to keep them, give "
             "--checkpoint DIR");

    RADDLE_ASSIGN(Outcome outcome,
                  coordinate(plan, term, assignment, checkpointPath,
                             folder ? &*folder : nullptr, log, observer));
    if (outcome.hasDiverged)
      return describeDivergence(outcome);
    return outcome.lastStep;
  }

private:
  template <typename... Pieces> void notice(const Pieces &...pieces) {
    observer.notice(joinText(pieces...));
  }

  bool isResumed() const { return !checkpointPath.empty(); }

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
                      [this](const std::string &text) { notice(text); },
                      options.jobName));
    RADDLE_ASSIGN(auto newest, folder->resume());
    if (!newest)
      return {};
    start = newest->progress();
    checkpointPath = newest->path();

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
    TrainingBatch batch;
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
                     " is a safetensors, Parquet or Arrow file; leave it out");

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
  /// The verified checkpoint of `start`, or empty for the plan's weights.
  std::string checkpointPath;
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

Result<PlanFile> openTrainingPlan(const std::string &name,
                                  const TrainOptions &options) {
  RADDLE_TRY(storage::addMounts(options.mountsPath));
  return openPlan(name);
}

Result<int64_t> train(const PlanFile &plan, const TrainOptions &given,
                      TrainingObserver &observer) {
  RADDLE_ASSIGN(TrainOptions options, given.localize());
  if (std::string ledger = telemetry::ledgerPath(options.ledgerPath);
      !ledger.empty())
    RADDLE_TRY(options.set("jobs", ledger));
  RADDLE_TRY(checkTrains(plan));
  RADDLE_TRY(options.check(plan.manifest().training().optimizer()));
  RADDLE_TRY(listUsableLayouts(plan, options));
  return takePart(plan, options, observer, [&](Term &term) {
    return Job(plan, options, observer).run(term);
  });
}

} // namespace raddle::runtime
