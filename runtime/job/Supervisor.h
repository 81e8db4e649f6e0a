// Keeps the ranks of a training job at work until they are done.

#ifndef RADDLE_RUNTIME_JOB_SUPERVISOR_H
#define RADDLE_RUNTIME_JOB_SUPERVISOR_H

#include "runtime/checkpoint/Folder.h"
#include "runtime/format/PlanFile.h"
#include "runtime/job/EventLog.h"

namespace raddle::runtime {

/// Starts the workers from `checkpointPath`, or from the plan's weights if that
/// is empty, acts on their reports, and replaces those that fail. `folder` is
/// null if the job saves nothing. No worker outlasts the call.
Result<Outcome> supervise(const format::PlanFile &plan,
                          const Assignment &assignment,
                          const std::string &checkpointPath,
                          checkpoint::Folder *folder, const EventLog &log,
                          TrainingObserver &observer);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SUPERVISOR_H
