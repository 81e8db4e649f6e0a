// How a program follows and steers the training job that it runs.

#ifndef RADDLE_RUNTIME_JOB_TRAININGOBSERVER_H
#define RADDLE_RUNTIME_JOB_TRAININGOBSERVER_H

#include "runtime/job/TrainingProtocol.h"

namespace raddle::runtime {

struct SaveReport {
  int64_t step = 0;
  std::string path;
  uint64_t sizeBytes = 0;
  /// The longest that any rank stood still.
  double stallSeconds = 0;
  /// From the save's start until it was on the disk.
  double seconds = 0;
};

/// Every call comes on the thread that runs the job. The ranks go on meanwhile,
/// except that a save waits for `beforeSave`, and for the last `afterSave`.
class TrainingObserver {
public:
  virtual ~TrainingObserver() = default;

  /// Receives a sentence for the user.
  virtual void notice(const std::string &message) {}
  virtual void afterStep(const StepReport &report) {}
  virtual void afterEvaluation(const EvaluationReport &report) {}
  /// `staging` will become the checkpoint. A failure ends the job instead.
  virtual Status beforeSave(int64_t step, const std::string &staging) {
    return {};
  }
  virtual void afterSave(const SaveReport &report) {}

  /// Asked after each report, and many times a second. Once it is true, the job
  /// saves and ends.
  virtual bool wantsStop() { return false; }
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGOBSERVER_H
