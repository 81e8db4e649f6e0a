// Gives a worker its arguments, its environment and its files.

#include "runtime/job/WorkerProcess.h"

#include "runtime/job/Siblings.h"
#include "runtime/job/WorkerProtocol.h"

#include <unistd.h>

namespace raddle::runtime {

Result<WorkerProcess>
WorkerProcess::start(const format::PlanFile &plan,
                     const SessionOptions &options, int rank,
                     const format::FileDescriptor &memory,
                     const std::optional<HostIdentity> &host) {
  RADDLE_ASSIGN(std::string program, findSiblingProgram(kWorkerProgram));
  RADDLE_ASSIGN(auto defaults, communicationDefaults(host));
  RADDLE_ASSIGN(auto ends, Channel::createPair());
  Process::Command command = {
      .arguments = {program, RADDLE_VERSION, plan.path(), joinText(rank),
                    joinText(options.threads),
                    joinText(options.hangTimeout().count()), joinText(getpid()),
                    options.weightsPath},
      .defaults = std::move(defaults),
      .descriptors = {ends.second.descriptor().get(), plan.descriptor().get(),
                      memory.get()}};
  RADDLE_ASSIGN(Process process, Process::spawn(command));
  return WorkerProcess{std::move(ends.first), std::move(process)};
}

} // namespace raddle::runtime
