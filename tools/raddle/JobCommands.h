// The command lines of `raddle doctor` and `raddle launch`.

#ifndef RADDLE_TOOLS_RADDLE_JOBCOMMANDS_H
#define RADDLE_TOOLS_RADDLE_JOBCOMMANDS_H

#include "tools/raddle/doctor/Doctor.h"
#include "tools/raddle/launch/Launch.h"

#include <CLI/CLI.hpp>

namespace raddle::cli {

CLI::App *addDoctorCommand(CLI::App &app, DoctorOptions &options);
/// Without the options of `raddle train`, which the caller adds.
CLI::App *addLaunchCommand(CLI::App &app, LaunchOptions &options);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_JOBCOMMANDS_H
