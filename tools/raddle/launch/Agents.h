// What each host of a launched job runs, whichever scheduler starts it.

#ifndef RADDLE_TOOLS_RADDLE_LAUNCH_AGENTS_H
#define RADDLE_TOOLS_RADDLE_LAUNCH_AGENTS_H

#include "runtime/format/Plan.pb.h"
#include "tools/raddle/launch/Launch.h"

namespace raddle::cli {

/// The exit status of an agent whose job has saved, and wants to resume.
constexpr int kStopped = 143;

struct Agents {
  /// Refuses options that no scheduler could run.
  static Result<Agents> of(const LaunchOptions &launch);

  /// Whether the options suit a plan with this optimizer.
  Status check(format::Training::Optimizer optimizer) const;

  bool usesEtcd() const { return options.contains("etcd"); }
  /// These follow `raddle`.
  std::vector<std::string> trainArguments() const;
  std::vector<std::string> doctorArguments() const;

  std::string name;
  std::string plan;
  /// Of `raddle train`.
  std::map<std::string, std::string> options;
  /// The hosts that the plan fills, and all of them.
  int nodes = 1;
  int count = 1;
};

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_LAUNCH_AGENTS_H
