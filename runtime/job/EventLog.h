// A training job's log, in JSON Lines.

#ifndef RADDLE_RUNTIME_JOB_EVENTLOG_H
#define RADDLE_RUNTIME_JOB_EVENTLOG_H

#include "runtime/job/TrainingObserver.h"

#include <nlohmann/json_fwd.hpp>

namespace raddle::runtime {

/// Each event is appended by one write. Numbers read back exactly.
class EventLog {
public:
  /// With no path, the events are dropped.
  static Result<EventLog> open(const std::string &path);

  Status step(const StepReport &report) const;
  Status evaluation(const EvaluationReport &report) const;
  Status checkpoint(const SaveReport &report) const;
  /// A spare has no slot.
  Status worker(std::optional<int> slot, const std::string &node,
                pid_t pid) const;
  Status fault(std::optional<int> slot, const std::string &node,
               const std::string &cause) const;
  Status recovered(const RecoveryReport &report) const;
  Status coordinator(const std::string &node) const;
  Status quarantine(const std::string &node) const;
  Status straggler(int slot, const std::string &node, double score) const;
  Status corruption(const Corruption &found) const;
  Status intervals(const Intervals &chosen) const;

  /// The step that the job was at, going by the end of the file.
  std::optional<int64_t> lastStep() const;

private:
  Status append(const nlohmann::ordered_json &event) const;
  Status write(std::string_view text) const;

  std::string path;
  format::FileDescriptor file;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_EVENTLOG_H
