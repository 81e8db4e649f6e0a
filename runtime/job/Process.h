// A child process that does not outlive its owner.

#ifndef RADDLE_RUNTIME_JOB_PROCESS_H
#define RADDLE_RUNTIME_JOB_PROCESS_H

#include "runtime/format/Status.h"

#include <ctime>
#include <map>
#include <sys/types.h>
#include <vector>

namespace raddle::runtime {

class Process {
public:
  /// The child's number for the first of `Command::descriptors`.
  static constexpr int kFirstDescriptor = 3;

  struct Command {
    /// The program's path comes first.
    std::vector<std::string> arguments;
    /// Variables to add to the environment, unless it has them.
    std::map<std::string, std::string> defaults;
    /// All that the child inherits, besides standard error.
    std::vector<int> descriptors;
  };

  /// Safe in a host with threads. The child has its own process group, so that
  /// what Ctrl-C means is the host's to decide.
  static Result<Process> spawn(const Command &command);

  Process(Process &&other) noexcept
      : pid(std::exchange(other.pid, 0)), startTime(other.startTime) {}
  Process &operator=(Process &&) = delete;
  ~Process() { end(); }

  pid_t id() const { return pid; }

  /// Kills the process if it still runs, without waiting.
  void kill() const;
  /// Kills the process if it still runs, waits for it, and says how it ended:
  /// "exited with status 1", for instance.
  std::string end();

private:
  explicit Process(pid_t pid) : pid(pid) {}

  pid_t pid;
  /// A little early, since this is set once the child runs.
  time_t startTime = time(nullptr) - 1;
};

/// Whether a thread of the process wants a processor, or waits for the disk.
bool isRunnable(pid_t pid);

/// The most memory that a live process has had resident, or 0 if that is
/// hidden.
uint64_t peakResidentBytes(pid_t pid);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_PROCESS_H
