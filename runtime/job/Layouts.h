// Takes a job through the layouts of its plan, as it loses devices.

#ifndef RADDLE_RUNTIME_JOB_LAYOUTS_H
#define RADDLE_RUNTIME_JOB_LAYOUTS_H

#include "runtime/checkpoint/Folder.h"
#include "runtime/job/EventLog.h"
#include "runtime/job/node/Term.h"

namespace raddle::runtime {

/// The device counts of the layouts that the job may use, the largest first.
/// Refuses options that the plan's layouts cannot honour.
Result<std::vector<int>> listUsableLayouts(const format::PlanFile &plan,
                                           const TrainOptions &options);

/// Coordinates the job for one term. Unless there are workers to take over, it
/// starts from `checkpointPath`, or from the plan's weights if that is empty.
/// `folder` is null if the job saves nothing.
Result<Outcome> coordinate(const format::PlanFile &plan, Term &term,
                           const Assignment &assignment,
                           const std::string &checkpointPath,
                           checkpoint::Folder *folder, const EventLog &log,
                           TrainingObserver &observer);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_LAYOUTS_H
