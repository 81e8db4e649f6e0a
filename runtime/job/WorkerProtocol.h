// How a session starts `raddle-worker`:
//
//   raddle-worker VERSION PLAN_NAME RANK THREADS TIMEOUT_MS SESSION_PID

#ifndef RADDLE_RUNTIME_JOB_WORKERPROTOCOL_H
#define RADDLE_RUNTIME_JOB_WORKERPROTOCOL_H

#include "runtime/job/Process.h"

namespace raddle::runtime {

constexpr const char *kWorkerProgram = "raddle-worker";

enum WorkerArgument : uint8_t {
  kVersionArgument = 1,
  kPlanNameArgument,
  kRankArgument,
  kThreadsArgument,
  kTimeoutArgument,
  kSessionPidArgument,
  kWorkerArgumentCount,
};

/// The files that a worker finds open.
enum WorkerDescriptor : uint8_t {
  kChannelDescriptor = Process::kFirstDescriptor,
  kPlanDescriptor,
  kMailboxDescriptor,
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_WORKERPROTOCOL_H
