// Tries devices and links in processes of their own, which may crash or hang.

#ifndef RADDLE_TOOLS_RADDLE_DOCTOR_PROBES_H
#define RADDLE_TOOLS_RADDLE_DOCTOR_PROBES_H

#include "tools/raddle-probe/Protocol.h"
#include "tools/raddle/doctor/Checks.h"

namespace raddle::cli {

/// Runs `task` in `count` processes at once, in a worker's environment. Gives
/// each one's answer, or else the first failure.
Result<std::vector<std::string>> runProbes(const char *task, int count,
                                           const Demand &demand);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_DOCTOR_PROBES_H
