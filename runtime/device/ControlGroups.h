// The limits that a container, Slurm or systemd has put on this process.

#ifndef RADDLE_RUNTIME_DEVICE_CONTROLGROUPS_H
#define RADDLE_RUNTIME_DEVICE_CONTROLGROUPS_H

#include <cstdint>
#include <filesystem>

namespace raddle::runtime {

struct GroupLimits {
  /// The quota of processor time, rounded up.
  int64_t cores = INT64_MAX;
  uint64_t memoryBytes = UINT64_MAX;
};

/// The least of those of this process's groups and of the groups above them.
/// `root` has /proc and /sys.
GroupLimits readGroupLimits(const std::filesystem::path &root = "/");

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_CONTROLGROUPS_H
