// Version 2 has one tree of groups, and version 1 a tree for each controller.

#include "runtime/device/ControlGroups.h"

#include <algorithm>
#include <fstream>

namespace raddle::runtime {

using std::filesystem::path;

/// A group with no limit has "max" or -1, or no such file.
static void heed(const path &group, GroupLimits &limits) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0)
    limits.cores = std::min(limits.cores, (quota + period - 1) / period);
  for (const char *name : {"memory.max", "memory.limit_in_bytes"})
    if (uint64_t bytes = 0; std::ifstream(group / name) >> bytes)
      limits.memoryBytes = std::min(limits.memoryBytes, bytes);
}

GroupLimits readGroupLimits(const path &root) {
  GroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, place;
       std::getline(memberships, id, ':') &&
       std::getline(memberships, controllers, ':') &&
       std::getline(memberships, place);) {
    // A container may see its own group at the top, whatever `place` says.
    path group = root / "sys/fs/cgroup" / controllers;
    heed(group, limits);
    for (const path &name : path(place).relative_path())
      heed(group /= name, limits);
  }
  return limits;
}

} // namespace raddle::runtime
