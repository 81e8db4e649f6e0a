// Sums the ranks' signatures into the job's record.

#include "runtime/telemetry/Monitor.h"

#include "runtime/format/OutputFile.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>

namespace raddle::telemetry {

using Json = nlohmann::ordered_json;

constexpr std::chrono::seconds kMetricsInterval(1), kLedgerInterval(10);
constexpr size_t kRecentSteps = 1 << 16;

Status Monitor::begin() {
  job.started = time(nullptr);
  if (const std::string &path = settings.signaturesPath; !path.empty()) {
    signatures = format::FileDescriptor(
        open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
    if (!signatures)
      return Error::fromErrno("cannot open ", path);
  }
  RADDLE_TRY(writeMetrics());
  return writeLedger();
}

void Monitor::tolerate(const Status &status) {
  if (!status.ok() && !std::exchange(hasWarned, true))
    warn("warning: " + status.error().message());
}

void Monitor::noteSignatures(int rank, const RankMetrics &place,
                             std::span<const Signature> steps) {
  auto known = [](double value) { return value == 0 ? Json() : Json(value); };
  std::string lines;
  for (const Signature &step : steps) {
    ranks[rank] = {place.node, place.stage, step};
    job.joules += step.watts * step.seconds;
    job.estimatedJoules += step.isEstimate ? step.watts * step.seconds : 0;
    if (signatures)
      lines += Json{{"step", step.step},
                    {"rank", rank},
                    {"node", place.node},
                    {"seconds", step.seconds},
                    {"communication_seconds", step.communicationSeconds},
                    {"data_seconds", step.dataSeconds},
                    {"flops_per_second", step.flops / step.seconds},
                    {"bytes_per_second", step.bytes / step.seconds},
                    {"watts", known(step.watts)},
                    {"watts_are_estimated", step.isEstimate},
                    {"megahertz", known(step.megahertz)},
                    {"celsius", known(step.celsius)}}
                   .dump(-1, ' ', false, Json::error_handler_t::replace) +
               '\n';
  }
  if (!signatures.writeAll(std::as_bytes(std::span(lines))))
    tolerate(Error::fromErrno("cannot write ", settings.signaturesPath));
}

void Monitor::noteStep(int64_t step, double seconds) {
  job.lastStep = step;
  job.usefulSeconds += seconds;
  if (recentSeconds.size() == kRecentSteps)
    recentSeconds.pop_front();
  recentSeconds.push_back(float(seconds));
}

void Monitor::noteRecovery(int64_t step, int devices) {
  settleTime();
  ++job.faults;
  job.devices = devices;
  ranks.clear();
  for (; job.lastStep > step && !recentSeconds.empty();
       recentSeconds.pop_back(), --job.lastStep)
    job.usefulSeconds -= recentSeconds.back();
  // Further back than it remembers, the steps count as equally long.
  if (job.lastStep > std::max(step, job.firstStep))
    job.usefulSeconds *= double(std::max<int64_t>(step - job.firstStep, 0)) /
                         double(job.lastStep - job.firstStep);
  job.lastStep = step;
}

void Monitor::settleTime() {
  Clock::time_point since = std::exchange(countedAt, Clock::now());
  double seconds = std::chrono::duration<double>(countedAt - since).count();
  job.seconds += seconds;
  deviceSeconds += seconds * double(job.devices);
  job.cost = settings.pricePerDeviceHour * deviceSeconds / 3600 +
             settings.pricePerKilowattHour * job.joules / 3.6e6;
}

Status Monitor::writeMetrics() const {
  if (settings.metricsPath.empty())
    return {};
  std::string text =
      printMetrics(job, ranks, settings.capWatts, settings.ratedWatts);
  return format::writeFile(settings.metricsPath,
                           std::as_bytes(std::span(text)));
}

Status Monitor::writeLedger() {
  if (settings.ledgerPath.empty())
    return {};
  RADDLE_ASSIGN(const LedgerPlugin *ledger, loadLedger());
  return ledger->store(settings.ledgerPath, job);
}

void Monitor::tick() {
  settleTime();
  if (countedAt - metricsAt >= kMetricsInterval) {
    metricsAt = countedAt;
    tolerate(writeMetrics());
  }
  if (countedAt - ledgerAt >= kLedgerInterval) {
    ledgerAt = countedAt;
    tolerate(writeLedger());
  }
}

void Monitor::end(const char *state) {
  settleTime();
  job.state = state;
  hasWarned = false;
  tolerate(writeMetrics());
  tolerate(writeLedger());
}

} // namespace raddle::telemetry
