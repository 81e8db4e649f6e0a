// A job as a batch script for Slurm.

#ifndef RADDLE_TOOLS_RADDLE_LAUNCH_SLURM_H
#define RADDLE_TOOLS_RADDLE_LAUNCH_SLURM_H

#include "tools/raddle/launch/Agents.h"

namespace raddle::cli {

/// `program` is the path of `raddle`. The script holds no secret.
Result<std::string> writeSlurmScript(const LaunchOptions &options,
                                     const Agents &agents,
                                     const std::string &program);

/// Becomes sbatch, which hands this environment's secrets to the job. Returns
/// only with a failure.
Status submitToSlurm(const std::string &script, const Agents &agents);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_LAUNCH_SLURM_H
