// The job database, which has a row for each run of `raddle train`.

#ifndef RADDLE_RUNTIME_TELEMETRY_LEDGER_H
#define RADDLE_RUNTIME_TELEMETRY_LEDGER_H

#include "runtime/format/Status.h"

#include <vector>

namespace raddle::telemetry {

struct JobRecord {
  /// 0 until it is stored.
  int64_t id = 0;
  /// In seconds since 1970.
  int64_t started = 0;
  std::string name, plan;
  /// "running", "finished", "stopped" or "failed".
  std::string state = "running";
  int64_t devices = 0, firstStep = 0, lastStep = 0, faults = 0;
  double seconds = 0;
  /// The time of the steps that count: none twice, and none that was lost.
  double usefulSeconds = 0;
  double joules = 0;
  /// The part of that which is from the model.
  double estimatedJoules = 0;
  double cost = 0;
};

/// What libraddle-ledger.so gives the runtime. The two come from one build.
struct LedgerPlugin {
  static constexpr const char *kLibrary = "libraddle-ledger.so";
  static constexpr const char *kSymbol = "raddleLedgerPlugin";

  const char *version;
  /// Creates the file if need be, and gives a new record its id.
  Status (*store)(const std::string &path, JobRecord &record);
  Result<std::vector<JobRecord>> (*list)(const std::string &path);
};

Result<const LedgerPlugin *> loadLedger();

/// `given`, or else what RADDLE_JOBS says, which may be nothing.
std::string ledgerPath(const std::string &given);

} // namespace raddle::telemetry

#endif // RADDLE_RUNTIME_TELEMETRY_LEDGER_H
