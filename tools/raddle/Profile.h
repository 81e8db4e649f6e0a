// Where the time of a run goes, kernel by kernel.

#ifndef RADDLE_TOOLS_RADDLE_PROFILE_H
#define RADDLE_TOOLS_RADDLE_PROFILE_H

#include "runtime/cluster/Trace.h"
#include "runtime/format/Plan.pb.h"
#include "tools/raddle/Ceilings.h"

#include <nlohmann/json_fwd.hpp>

namespace raddle::cli {

/// Amounts are for one run on one device: the mean of all the runs and devices.
class Profile {
public:
  /// `trace` holds `runs` runs. The ceilings are one device's share.
  Profile(const cluster::Trace &trace, int runs,
          const format::Manifest &manifest, Ceilings ceilings);

  nlohmann::ordered_json toJson() const;
  void print(std::ostream &stream) const;

private:
  struct Row {
    std::string name, source;
    double calls = 0, seconds = 0, flops = 0, bytes = 0;
    /// What the calls would take at the lower of the two ceilings.
    double leastSeconds = 0;
  };

  Ceilings ceilings;
  /// The slowest is first.
  std::vector<Row> rows;
  Row total{"total"};
};

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_PROFILE_H
