// The pieces of a job's state, and which ranks hold each.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTLAYOUT_H
#define RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTLAYOUT_H

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

/// Replicas of a box share one place in a snapshot.
class SnapshotLayout {
public:
  struct Replica {
    int rank = 0;
    /// In the rank's program.
    int variable = 0;
  };

  struct Box {
    /// In a generation.
    uint64_t offsetBytes = 0;
    uint64_t sizeBytes = 0;
    /// In the order of their ranks.
    std::vector<Replica> replicas;
    /// Equal for boxes that the same ranks hold.
    uint32_t group = 0;
  };

  /// A box in one rank.
  struct Place {
    uint32_t box = 0;
    int variable = 0;
  };

  SnapshotLayout() = default;
  /// Sets the offsets and the groups.
  explicit SnapshotLayout(std::vector<Box> contents);
  static Result<SnapshotLayout> of(const format::Manifest &manifest);

  const std::vector<Box> &boxes() const { return all; }
  uint64_t generationBytes() const { return totalBytes; }
  uint64_t sizeBytesOf(const std::vector<Place> &places) const;

  /// Whether every box is on one of the ranks that are `holders`.
  bool isCoveredBy(const std::vector<bool> &holders) const;
  /// All the state of `rank`.
  std::vector<Place> placesOf(int rank) const;
  /// What `rank` writes when `sharers`, which are sorted and include it, share
  /// the work of writing all that they hold.
  std::vector<Place> shareOf(int rank, const std::vector<int> &sharers) const;

private:
  std::vector<Box> all;
  uint64_t totalBytes = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTLAYOUT_H
