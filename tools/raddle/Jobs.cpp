// `raddle jobs`.

#include "runtime/telemetry/Ledger.h"
#include "tools/raddle/Commands.h"
#include "tools/raddle/Json.h"

#include <iomanip>
#include <iostream>

namespace raddle::cli {

using telemetry::JobRecord;

static double goodputOf(const JobRecord &job) {
  return job.seconds > 0 ? job.usefulSeconds / job.seconds : 0;
}

static std::string startOf(const JobRecord &job) {
  time_t seconds = job.started;
  tm parts = {};
  gmtime_r(&seconds, &parts);
  return joinText(std::put_time(&parts, "%FT%TZ"));
}

static void printJson(const std::vector<JobRecord> &jobs) {
  Json rows = Json::array();
  for (const JobRecord &job : jobs)
    rows.push_back({{"id", job.id},
                    {"name", job.name},
                    {"plan", job.plan},
                    {"started", startOf(job)},
                    {"state", job.state},
                    {"devices", job.devices},
                    {"first_step", job.firstStep},
                    {"last_step", job.lastStep},
                    {"seconds", job.seconds},
                    {"joules", job.joules},
                    {"estimated_joules", job.estimatedJoules},
                    {"cost", job.cost},
                    {"faults", job.faults},
                    {"goodput", goodputOf(job)}});
  printReport(rows);
}

static void printTable(const std::vector<JobRecord> &jobs) {
  constexpr int kWidths[] = {4, 22, 10, 9, 10, 11, 14, 10, 8, 9};
  auto printRow = [&](const std::string &name, const auto &...cells) {
    const int *width = kWidths;
    ((std::cout << std::setw(*width++) << cells), ...);
    std::cout << "  " << name << '\n';
  };
  auto fixed = [](double value, int digits) {
    return joinText(std::fixed, std::setprecision(digits), value);
  };
  printRow("name", "id", "started", "state", "devices", "steps", "seconds",
           "joules", "cost", "faults", "goodput");
  bool hasEstimate = false;
  for (const JobRecord &job : jobs) {
    hasEstimate |= job.estimatedJoules > 0;
    printRow(job.name, job.id, startOf(job), job.state, job.devices,
             job.lastStep - job.firstStep, fixed(job.seconds, 1),
             job.joules == 0
                 ? "-"
                 : (job.estimatedJoules > 0 ? "~" : "") + fixed(job.joules, 0),
             job.cost == 0 ? "-" : fixed(job.cost, 2), job.faults,
             fixed(100 * goodputOf(job), 1) + "%");
  }
  if (hasEstimate)
    std::cout
        << "~ is an estimate, in whole or in part: no sensor measured it.\n";
}

Status jobs(const Options &options) {
  std::string path = telemetry::ledgerPath(options.input);
  if (path.empty())
    return Error(Code::InvalidArgument,
                 "name the job database with --jobs or RADDLE_JOBS, here and "
                 "for `raddle train`");
  RADDLE_ASSIGN(const telemetry::LedgerPlugin *ledger, telemetry::loadLedger());
  RADDLE_ASSIGN(std::vector<JobRecord> records, ledger->list(path));
  (options.json ? printJson : printTable)(records);
  return {};
}

} // namespace raddle::cli
