// The fields of each event.

#include "runtime/job/EventLog.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace raddle::runtime {

using format::FileDescriptor;
using Json = nlohmann::ordered_json;

/// A full disk or a power cut can leave the last line unfinished.
static bool endsInMidLine(const FileDescriptor &log) {
  Result<FileDescriptor> file = FileDescriptor::openForReading(log.procPath());
  char last = '\n';
  return file.ok() && lseek(file->get(), -1, SEEK_END) >= 0 &&
         read(file->get(), &last, 1) == 1 && last != '\n';
}

Result<EventLog> EventLog::open(const std::string &path) {
  EventLog log;
  if (path.empty())
    return log;
  log.path = path;
  log.file = FileDescriptor(
      ::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
  if (!log.file)
    return Error::fromErrno("cannot open the log ", path);
  if (endsInMidLine(log.file))
    RADDLE_TRY(log.write("\n"));
  return log;
}

Status EventLog::write(std::string_view text) const {
  if (!file.writeAll(std::as_bytes(std::span(text))))
    return Error::fromErrno("cannot write the log ", path);
  return {};
}

Status EventLog::append(const Json &event) const {
  if (!file)
    return {};
  return write(event.dump(-1, ' ', false, Json::error_handler_t::replace) +
               '\n');
}

Status EventLog::step(const StepReport &report) const {
  return append({{"event", "step"},
                 {"step", report.step},
                 {"loss", report.loss},
                 {"lr", report.learningRate},
                 {"gradient_norm", report.gradientNorm},
                 {"seconds", report.seconds},
                 {"tokens", report.tokens}});
}

Status EventLog::evaluation(const EvaluationReport &report) const {
  return append({{"event", "eval"},
                 {"step", report.step},
                 {"loss", report.loss},
                 {"rows", report.rows},
                 {"rows_left_over", report.rowsLeftOver},
                 {"seconds", report.seconds}});
}

Status EventLog::checkpoint(const SaveReport &report) const {
  return append({{"event", "checkpoint"},
                 {"step", report.step},
                 {"path", report.path},
                 {"bytes", report.sizeBytes},
                 {"stall_seconds", report.stallSeconds},
                 {"seconds", report.seconds}});
}

static Json toJson(std::optional<int> slot) {
  return slot ? Json(*slot) : Json();
}

Status EventLog::worker(std::optional<int> slot, pid_t pid) const {
  return append({{"event", "worker"}, {"slot", toJson(slot)}, {"pid", pid}});
}

Status EventLog::fault(std::optional<int> slot,
                       const std::string &cause) const {
  return append({{"event", "fault"}, {"slot", toJson(slot)}, {"cause", cause}});
}

Status EventLog::recovered(const RecoveryReport &report) const {
  constexpr const char *kLevels[] = {"rebuild", "replica", "snapshot",
                                     "checkpoint", "weights"};
  return append({{"event", "recovered"},
                 {"level", kLevels[static_cast<int>(report.level)]},
                 {"step", report.step},
                 {"seconds", report.seconds}});
}

} // namespace raddle::runtime
