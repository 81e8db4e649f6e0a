// The C API of training.

#include "runtime/api/LastError.h"
#include "runtime/api/Options.h"
#include "runtime/job/TrainingJob.h"

using namespace raddle;
using namespace raddle::runtime;

namespace {
class HookCaller final : public TrainingObserver {
public:
  explicit HookCaller(const raddle_train_hooks &hooks) : hooks(hooks) {}

  void notice(const std::string &message) override {
    if (hooks.notice)
      hooks.notice(hooks.context, message.c_str());
  }

  void afterStep(const StepReport &report) override {
    raddle_step step = {
        report.step,         report.loss,
        report.learningRate, report.gradientNorm,
        report.seconds,      static_cast<int64_t>(report.tokens)};
    isStopping |= objects(hooks.after_step, &step);
  }

  void afterEvaluation(const EvaluationReport &report) override {
    isStopping |= objects(hooks.after_evaluation, report.step, report.loss);
  }

  Status beforeSave(int64_t step, const std::string &staging) override {
    if (objects(hooks.before_save, step, staging.c_str()))
      return Error(Code::Interrupted, "before_save refused the save of step ",
                   step);
    return {};
  }

  void afterSave(const SaveReport &report) override {
    isStopping |= objects(hooks.after_save, report.step, report.path.c_str());
  }

  bool wantsStop() override { return isStopping; }

private:
  template <typename Hook, typename... Arguments>
  bool objects(Hook hook, Arguments... arguments) const {
    return hook && hook(hooks.context, arguments...) != 0;
  }

  raddle_train_hooks hooks;
  bool isStopping = false;
};
} // namespace

raddle_status raddle_train(const char *path, const raddle_train_option *options,
                           size_t optionCount,
                           const raddle_train_hooks *hooks) {
  return guarded([&]() -> Status {
    if (!path || (!options && optionCount != 0))
      return Error(Code::InvalidArgument,
                   "raddle_train needs a path and its options");
    if (hooks)
      RADDLE_TRY(checkStructSize(*hooks, "raddle_train_hooks"));
    TrainOptions settings;
    for (const raddle_train_option &option : std::span(options, optionCount)) {
      if (!option.name || !option.value)
        return Error(Code::InvalidArgument, "option ", &option - options,
                     " has a null name or value");
      RADDLE_TRY(settings.set(option.name, option.value));
    }
    RADDLE_ASSIGN(format::PlanFile plan, openTrainingPlan(path, settings));
    HookCaller caller(hooks ? *hooks : raddle_train_hooks{});
    RADDLE_ASSIGN(int64_t lastStep, train(plan, settings, caller));
    if (lastStep < settings.steps)
      return Error(Code::Interrupted, "stopped after step ", lastStep, " of ",
                   settings.steps);
    return {};
  });
}
