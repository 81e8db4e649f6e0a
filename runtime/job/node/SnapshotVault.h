// The snapshots in this host's memory, and their way to other hosts.

#ifndef RADDLE_RUNTIME_JOB_NODE_SNAPSHOTVAULT_H
#define RADDLE_RUNTIME_JOB_NODE_SNAPSHOTVAULT_H

#include "runtime/job/node/NodeProtocol.h"
#include "runtime/job/recovery/SnapshotFile.h"

namespace raddle::runtime {

/// For one layout of a plan. Safe on any thread.
class SnapshotVault {
public:
  static Result<SnapshotVault> create(const format::Manifest &manifest);

  int layoutDevices() const { return devices; }
  /// For the workers to map.
  const format::FileDescriptor &descriptor() const { return file; }

  /// Forgets what is later than `trustedStep`, and lists the rest.
  std::vector<Holding> survey(int64_t trustedStep) const;

  /// Copies `boxes` from the vault that calls `serve` at the other end.
  Status fetch(const Socket &source, const FetchOrder &order,
               std::span<const uint32_t> boxes) const;
  Status serve(const Socket &caller) const;

private:
  int devices = 0;
  format::FileDescriptor file;
  SnapshotFile snapshots;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_SNAPSHOTVAULT_H
