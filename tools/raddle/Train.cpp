// `raddle train`.

#include "tools/raddle/Commands.h"

#include "runtime/job/TrainingJob.h"
#include "tools/raddle/ProgressBar.h"

#include <csignal>
#include <unistd.h>

namespace raddle::cli {

using namespace runtime;

/// A shell reports a signal as this plus its number.
constexpr int kSignalled = 128;

static volatile std::sig_atomic_t stopSignal = 0;

static void noteStopSignal(int signal) {
  // The workers end with this process, and a save commits whole or not at all.
  if (stopSignal != 0 && signal == SIGINT)
    _exit(kSignalled + signal);
  stopSignal = signal;
}

namespace {
class Console final : public TrainingObserver {
public:
  explicit Console(const TrainOptions &options)
      : options(options), bar(options.steps) {}

  void notice(const std::string &message) override {
    bar.print("raddle: " + message);
  }

  void afterStep(const StepReport &report) override { bar.advance(report); }

  void afterEvaluation(const EvaluationReport &report) override {
    bar.print(joinText("step ", report.step, ": evaluation loss ", report.loss,
                       " on ", report.rows, " rows",
                       report.rowsLeftOver == 0
                           ? ""
                           : joinText(" (", report.rowsLeftOver,
                                      " left over fill no batch)")));
  }

  void afterSave(const SaveReport &report) override { lastSave = report; }

  bool wantsStop() override {
    if (stopSignal != 0 && !std::exchange(isStopping, true))
      notice(joinText(
          options.checkpointFolder.empty() ? "stopping" : "saving and stopping",
          stopSignal == SIGINT ? "; Ctrl-C again exits at once" : ""));
    return isStopping;
  }

  void finish() {
    bar.finish();
    if (lastSave)
      notice(joinText("saved step ", lastSave->step, " in ", lastSave->path));
  }

private:
  const TrainOptions &options;
  ProgressBar bar;
  std::optional<SaveReport> lastSave;
  bool isStopping = false;
};
} // namespace

Ending train(const std::string &planPath,
             const std::map<std::string, std::string> &given) {
  TrainOptions options;
  for (const auto &[name, value] : given)
    if (Status status = options.set(name, value); !status.ok())
      return {kWrongUsage, status};
  Result<format::PlanFile> plan = openTrainingPlan(planPath, options);
  if (plan.ok() && plan->manifest().has_generation())
    return {kFailure, Error(Code::InvalidArgument, planPath,
                            " is a plan for generation; use `raddle generate`, "
                            "or translate the model with --mode train")};
  if (Status status = plan.ok() ? checkTrains(*plan) : plan.error();
      !status.ok())
    return {kFailure, status};
  if (Status status = options.check(plan->manifest().training().optimizer());
      !status.ok())
    return {kWrongUsage, status};

  std::signal(SIGINT, noteStopSignal);
  std::signal(SIGTERM, noteStopSignal);
  // Ctrl-C also ends a `tee` that reads our messages, and the save must go on.
  std::signal(SIGPIPE, SIG_IGN);
  Console console(options);
  Result<int64_t> lastStep = runtime::train(*plan, options, console);
  console.finish();
  if (!lastStep.ok())
    return {kFailure, lastStep.error()};
  if (*lastStep >= options.steps)
    return {};
  console.notice(joinText("stopped after step ", *lastStep, " of ",
                          options.steps,
                          options.checkpointFolder.empty()
                              ? ", with nothing saved"
                              : "; the same command resumes from there"));
  // Without a signal here, it went to a worker.
  return {kSignalled + (stopSignal != 0 ? stopSignal : SIGTERM)};
}

} // namespace raddle::cli
