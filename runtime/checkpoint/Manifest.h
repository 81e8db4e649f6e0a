// What a checkpoint says about itself, and its form as JSON.

#ifndef RADDLE_RUNTIME_CHECKPOINT_MANIFEST_H
#define RADDLE_RUNTIME_CHECKPOINT_MANIFEST_H

#include "runtime/format/Plan.pb.h"
#include "runtime/format/Status.h"

#include <vector>

namespace raddle::checkpoint {

constexpr int64_t kFormatVersion = 1;
constexpr const char *kManifestName = "manifest.json";

/// How far a job has come, and what decides the rows that it reads next.
struct Progress {
  /// The number of steps finished.
  int64_t step = 0;
  int64_t rowsConsumed = 0;
  uint64_t seed = 0;
  bool isShuffled = false;
  int64_t globalBatch = 0;
  int64_t dataRows = 0;

  bool operator==(const Progress &) const = default;
};

/// One rank's file. Trivially copyable, so that it can be sent as it is.
struct Shard {
  int64_t rank = 0;
  uint64_t sizeBytes = 0;
  uint64_t checksum = 0;
};

std::string shardNameOf(int64_t rank);

struct Manifest {
  Progress progress;
  /// Without `StateTensor.weight`, which means something only in a plan.
  format::Training training;
  std::vector<Shard> shards;
};

std::string printManifest(const Manifest &manifest);

/// Fails with `Corrupt` if the text is not as it was printed, and with
/// `Unsupported` if it is intact but of a newer version.
Result<Manifest> parseManifest(std::string_view text);

/// "sgd" or "adamw".
std::string_view nameOf(format::Training::Optimizer optimizer);

} // namespace raddle::checkpoint

#endif // RADDLE_RUNTIME_CHECKPOINT_MANIFEST_H
