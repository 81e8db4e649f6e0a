// `raddle launch`: one `raddle train` on each host, started by a scheduler.

#ifndef RADDLE_TOOLS_RADDLE_LAUNCH_LAUNCH_H
#define RADDLE_TOOLS_RADDLE_LAUNCH_LAUNCH_H

#include "tools/raddle/Commands.h"

namespace raddle::cli {

struct LaunchOptions {
  std::string plan;
  /// As `TrainOptions::set` takes them.
  std::map<std::string, std::string> train;

  int spareNodes = 0;
  /// For each host.
  std::optional<int> gpus, cpus, memoryGibibytes;
  int graceSeconds = 300;
  bool skipsDoctor = false;

  bool usesSlurm = false;
  std::string partition, account, timeLimit;
  std::vector<std::string> sbatchOptions;
  bool isDryRun = false;

  bool usesKubernetes = false;
  std::string image, volume, secret, output;
  int retries = 3;
};

Ending launch(const LaunchOptions &options);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_LAUNCH_LAUNCH_H
