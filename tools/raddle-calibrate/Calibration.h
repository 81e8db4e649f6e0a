// Measures this machine's CPU, in the cost model's terms.

#ifndef RADDLE_TOOLS_RADDLE_CALIBRATE_CALIBRATION_H
#define RADDLE_TOOLS_RADDLE_CALIBRATE_CALIBRATION_H

#include "runtime/cluster/Cluster.h"
#include "tools/raddle-calibrate/Probe.h"

#include <functional>

namespace raddle::calibrate {

/// Measures for about `seconds`, and names each thing to `announce` first. What
/// it cannot measure is the `cpu` preset's.
Result<cluster::NodeType>
measureMachine(const Machine &machine, double seconds,
               const std::function<void(const char *)> &announce);

} // namespace raddle::calibrate

#endif // RADDLE_TOOLS_RADDLE_CALIBRATE_CALIBRATION_H
