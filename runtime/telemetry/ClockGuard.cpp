// Starts the guard, with a pipe whose closing is its signal.

#include "runtime/telemetry/ClockGuard.h"

#include "runtime/job/Siblings.h"

#include <csignal>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace raddle::telemetry {

Result<ClockGuard> ClockGuard::start(std::vector<std::string> orders,
                                     const format::FileDescriptor &lock) {
  RADDLE_ASSIGN(std::string program,
                runtime::findSiblingProgram("raddle-clock-guard"));
  std::vector<char *> arguments = {program.data()};
  for (std::string &order : orders)
    arguments.push_back(order.data());
  arguments.push_back(nullptr);
  int ends[2] = {-1, -1};
  if (pipe2(ends, O_CLOEXEC) != 0)
    return Error::fromErrno("cannot start ", program);
  format::FileDescriptor watched(ends[0]);
  ClockGuard guard;
  guard.lifeline = format::FileDescriptor(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, watched.get(), STDIN_FILENO);
  if (lock)
    posix_spawn_file_actions_adddup2(&actions, lock.get(), STDERR_FILENO + 1);
  posix_spawn_file_actions_addclosefrom_np(&actions,
                                           STDERR_FILENO + (lock ? 2 : 1));
  // What ends the job's processes must not end this one first.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  int failure = posix_spawn(&guard.pid, program.c_str(), &actions, &attributes,
                            arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if ((errno = failure) != 0)
    return Error::fromErrno("cannot start ", program);
  return guard;
}

ClockGuard::~ClockGuard() {
  lifeline = {};
  while (pid != 0 && waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

} // namespace raddle::telemetry
