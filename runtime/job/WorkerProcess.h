// One `raddle-worker`, as the process that started it sees it.

#ifndef RADDLE_RUNTIME_JOB_WORKERPROCESS_H
#define RADDLE_RUNTIME_JOB_WORKERPROCESS_H

#include "runtime/comm/Network.h"
#include "runtime/format/PlanFile.h"
#include "runtime/job/Channel.h"
#include "runtime/job/Process.h"
#include "runtime/job/Session.h"

namespace raddle::runtime {

struct WorkerProcess {
  /// `options` are resolved. `memory` is the mailbox, or the snapshots.
  static Result<WorkerProcess>
  start(const format::PlanFile &plan, const SessionOptions &options, int rank,
        const format::FileDescriptor &memory,
        const std::optional<HostIdentity> &host = {});

  Channel channel;
  Process process;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_WORKERPROCESS_H
