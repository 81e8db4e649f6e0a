// One probe among its peers, and the sum that they check together.

#ifndef RADDLE_TOOLS_RADDLE_PROBE_PROBE_H
#define RADDLE_TOOLS_RADDLE_PROBE_PROBE_H

#include "runtime/comm/Group.h"
#include "runtime/comm/Transport.h"
#include "runtime/format/PlanFile.h"
#include "tools/raddle-probe/Protocol.h"

namespace raddle::probe {

struct Probe {
  /// What this probe adds to the all-reduce. Every partial sum is exact.
  std::vector<float> terms() const;
  Status checkSum(std::span<const float> sum) const;

  runtime::Group group;
  runtime::AddressExchange exchange;
  std::optional<format::PlanFile> plan;
};

/// These give the answers that Protocol.h describes.
Result<std::string> tryDriver(const Probe &probe);
Result<std::string> tryGpu(const Probe &probe);
Result<std::string> tryNccl(const Probe &probe);

} // namespace raddle::probe

#endif // RADDLE_TOOLS_RADDLE_PROBE_PROBE_H
