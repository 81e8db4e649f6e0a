// Starts, ends and measures processes.

#include "runtime/job/Process.h"

#include "runtime/format/FileDescriptor.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <spawn.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace raddle::runtime {

static std::vector<char *> toPointers(const std::vector<std::string> &strings) {
  std::vector<char *> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string &text : strings)
    pointers.push_back(const_cast<char *>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<Process> Process::spawn(const Command &command) {
  const std::string &program = command.arguments.front();
  std::vector<std::string> environment;
  for (char **variable = environ; variable && *variable; ++variable)
    environment.emplace_back(*variable);
  for (const auto &[name, value] : command.defaults)
    if (!getenv(name.c_str()))
      environment.push_back(joinText(name, "=", value));
  std::vector<char *> argv = toPointers(command.arguments);
  std::vector<char *> envp = toPointers(environment);

  // Copies above the child's numbers cannot be overwritten on their way there.
  int endDescriptor =
      kFirstDescriptor + static_cast<int>(command.descriptors.size());
  std::vector<format::FileDescriptor> copies;
  for (int descriptor : command.descriptors)
    if (!copies.emplace_back(fcntl(descriptor, F_DUPFD_CLOEXEC, endDescriptor)))
      return Error::fromErrno("cannot start ", program);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = kFirstDescriptor;
       const format::FileDescriptor &copy : copies)
    posix_spawn_file_actions_adddup2(&actions, copy.get(), target++);
  posix_spawn_file_actions_addclosefrom_np(&actions, endDescriptor);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                   O_RDONLY, 0);
  // UCX logs to standard output, which belongs to the host.
  if (fcntl(STDERR_FILENO, F_GETFD) == 0)
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP |
                                            POSIX_SPAWN_SETSIGMASK |
                                            POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  int failure = posix_spawn(&pid, program.c_str(), &actions, &attributes,
                            argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (failure == 0)
    return Process(pid);
  errno = failure;
  return Error::fromErrno("cannot start ", program);
}

void Process::kill() const {
  // If the host has reaped the child, its id may now be another process's.
  siginfo_t state = {};
  if (pid != 0 && waitid(P_PID, pid, &state, WEXITED | WNOHANG | WNOWAIT) == 0)
    ::kill(pid, SIGKILL);
}

/// UCX marks a System V segment for removal just after creating it, and a
/// process that is killed in between leaves the segment behind.
static void removeOrphanedSegments(pid_t creator, time_t since) {
  shm_info use = {};
  int last = shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds *>(&use));
  for (int index = 0; index <= last; ++index) {
    shmid_ds segment = {};
    int id = shmctl(index, SHM_STAT, &segment);
    if (id >= 0 && segment.shm_cpid == creator && segment.shm_ctime >= since &&
        segment.shm_nattch == 0)
      shmctl(id, IPC_RMID, nullptr);
  }
}

std::string Process::end() {
  kill();
  int status = 0;
  pid_t child = std::exchange(pid, 0);
  if (child == 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
    return "ended";
  removeOrphanedSegments(child, startTime);
  if (WIFEXITED(status))
    return joinText("exited with status ", WEXITSTATUS(status));
  int signal = WTERMSIG(status);
  const char *name = sigabbrev_np(signal);
  return joinText(
      "was killed by signal ", signal,
      name ? joinText(" (SIG", name, ", ", sigdescr_np(signal), ")") : "",
      signal == SIGKILL
          ? "; if nobody killed it, the machine may have run out of memory"
          : "");
}

bool isRunnable(pid_t pid) {
  std::error_code failure;
  for (fs::directory_iterator thread(joinText("/proc/", pid, "/task"), failure);
       !failure && thread != fs::directory_iterator();
       thread.increment(failure)) {
    // The state follows the thread's name, which is in brackets.
    std::string line;
    std::getline(std::ifstream(thread->path() / "stat"), line);
    std::string state = line.substr(line.rfind(')') + 1, 2);
    if (state == " R" || state == " D")
      return true;
  }
  return false;
}

uint64_t peakResidentBytes(pid_t pid) {
  // Unlike getrusage, this forgets the program that ran before an exec.
  std::ifstream status(joinText("/proc/", pid, "/status"));
  uint64_t kibibytes = 0;
  for (std::string word; status >> word;)
    if (word == "VmHWM:" && status >> kibibytes)
      break;
  return kibibytes * 1024;
}

} // namespace raddle::runtime
