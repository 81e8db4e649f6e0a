// Copies of the job's state, in memory that outlives the workers.

#ifndef RADDLE_RUNTIME_JOB_SNAPSHOTLAYOUT_H
#define RADDLE_RUNTIME_JOB_SNAPSHOTLAYOUT_H

#include "runtime/format/FileDescriptor.h"
#include "runtime/format/Manifest.h"

namespace raddle::runtime {

/// Where each box of the state lies in a snapshot, and which ranks hold it.
/// Replicas of a box share one place.
class SnapshotLayout {
public:
  /// One can be overwritten while the other is whole.
  static constexpr int kGenerations = 2;

  struct Place {
    /// In the rank's program.
    int variable = 0;
    /// In a generation.
    uint64_t offsetBytes = 0;
    uint64_t sizeBytes = 0;
  };

  static Result<SnapshotLayout> of(const format::Manifest &manifest);

  uint64_t generationBytes() const { return totalBytes; }
  /// Room for the generations, in a file with no name, which takes memory only
  /// as it is written. The file is empty if the system allows none so large.
  Result<format::FileDescriptor> createFile() const;
  /// Whether the generations take so little of the machine's memory that a job
  /// may keep them unasked.
  bool isModest() const;

  /// Whether every box is on one of the ranks that are `holders`.
  bool isCoveredBy(const std::vector<bool> &holders) const;
  /// What `rank` writes when the holders share the work of a snapshot.
  std::vector<Place> shareOf(int rank, const std::vector<bool> &holders) const;
  /// All the state of `rank`.
  std::vector<Place> placesOf(int rank) const;

private:
  struct Box {
    uint64_t offsetBytes = 0;
    uint64_t sizeBytes = 0;
    /// Each is a rank and its variable.
    std::vector<std::pair<int, int>> replicas;
  };

  std::vector<Box> boxes;
  uint64_t totalBytes = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SNAPSHOTLAYOUT_H
