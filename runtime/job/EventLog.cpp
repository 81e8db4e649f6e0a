// The fields of each event.

#include "runtime/job/EventLog.h"

#include "runtime/format/Mapping.h"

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

Status EventLog::worker(std::optional<int> slot, const std::string &node,
                        pid_t pid) const {
  return append({{"event", "worker"},
                 {"slot", toJson(slot)},
                 {"pid", pid},
                 {"node", node}});
}

Status EventLog::fault(std::optional<int> slot, const std::string &node,
                       const std::string &cause) const {
  return append({{"event", "fault"},
                 {"slot", toJson(slot)},
                 {"cause", cause},
                 {"node", node}});
}

Status EventLog::recovered(const RecoveryReport &report) const {
  constexpr const char *kLevels[] = {"rebuild", "replica", "snapshot",
                                     "checkpoint", "weights"};
  return append({{"event", "recovered"},
                 {"level", kLevels[static_cast<int>(report.level)]},
                 {"step", report.step},
                 {"seconds", report.seconds},
                 {"devices", report.devices}});
}

Status EventLog::coordinator(const std::string &node) const {
  return append({{"event", "coordinator"}, {"node", node}});
}

Status EventLog::quarantine(const std::string &node) const {
  return append({{"event", "quarantine"}, {"node", node}});
}

Status EventLog::straggler(int slot, const std::string &node,
                           double score) const {
  return append({{"event", "straggler"},
                 {"slot", slot},
                 {"score", score},
                 {"node", node}});
}

Status EventLog::corruption(const Corruption &found) const {
  return append({{"event", "corruption"},
                 {"step", found.step},
                 {"trusted_step", found.trustedStep},
                 {"slot", toJson(found.suspect)},
                 {"cause", found.finding}});
}

Status EventLog::intervals(const Intervals &chosen) const {
  return append({{"event", "intervals"},
                 {"checkpoint_seconds", chosen.checkpointSeconds},
                 {"snapshot_seconds", chosen.snapshotSeconds}});
}

std::optional<int64_t> EventLog::lastStep() const {
  Result<format::Mapping> contents = format::Mapping::ofFile(path);
  if (!contents.ok())
    return std::nullopt;
  std::string_view text(reinterpret_cast<const char *>(contents->data()),
                        contents->sizeBytes());
  while (!text.empty()) {
    size_t start = text.rfind('\n') + 1;
    Json event =
        Json::parse(text.substr(start), nullptr, /*allow_exceptions=*/false);
    if (event.is_object() &&
        (event["event"] == "step" || event["event"] == "recovered") &&
        event["step"].is_number_integer())
      return event["step"].get<int64_t>();
    text = text.substr(0, std::max<size_t>(start, 1) - 1);
  }
  return std::nullopt;
}

} // namespace raddle::runtime
