// This host's part in a job, from joining it to its end.

#ifndef RADDLE_RUNTIME_JOB_NODE_NODE_H
#define RADDLE_RUNTIME_JOB_NODE_NODE_H

#include "runtime/job/TrainingObserver.h"
#include "runtime/job/node/Term.h"

namespace raddle::runtime {

/// Runs the job to its end, and gives the last step.
using Coordinate = std::function<Result<int64_t>(Term &)>;

/// Runs this host's agent until the job has ended, and calls `coordinate`, on
/// this thread, for each term that the host wins. A job on one machine has one.
Result<int64_t> takePart(const format::PlanFile &plan,
                         const TrainOptions &options,
                         TrainingObserver &observer,
                         const Coordinate &coordinate);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_NODE_H
