// Trains a plan on this machine, or as one of a job's hosts.

#ifndef RADDLE_RUNTIME_JOB_TRAININGJOB_H
#define RADDLE_RUNTIME_JOB_TRAININGJOB_H

#include "runtime/format/PlanFile.h"
#include "runtime/job/TrainingObserver.h"

namespace raddle::runtime {

/// `name` may be a URI, also of the job's mounts.
Result<format::PlanFile> openTrainingPlan(const std::string &name,
                                          const TrainOptions &options);

/// Fails, with a remedy, unless the plan is for training.
Status checkTrains(const format::PlanFile &plan);

/// Trains until `options.steps` are done or the observer wants to stop, and
/// returns the number of the last step. The calling process only supervises:
/// each rank is a worker process, which has ended when this returns. Of several
/// hosts, the coordinator owns the checkpoint folder and the log, and only its
/// observer hears of steps and saves.
Result<int64_t> train(const format::PlanFile &plan, const TrainOptions &options,
                      TrainingObserver &observer);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGJOB_H
