// A job's state in Prometheus's text format.

#ifndef RADDLE_RUNTIME_TELEMETRY_METRICS_H
#define RADDLE_RUNTIME_TELEMETRY_METRICS_H

#include "runtime/telemetry/Ledger.h"
#include "runtime/telemetry/Signature.h"

#include <map>

namespace raddle::telemetry {

struct RankMetrics {
  std::string node;
  int stage = 0;
  Signature last;
};

/// `capWatts` is infinite, and `ratedWatts` 0, if there is none.
std::string printMetrics(const JobRecord &job,
                         const std::map<int, RankMetrics> &ranks,
                         double capWatts, double ratedWatts);

} // namespace raddle::telemetry

#endif // RADDLE_RUNTIME_TELEMETRY_METRICS_H
