// What a plan asks of a device, found without running it.

#ifndef RADDLE_RUNTIME_EXEC_FOOTPRINT_H
#define RADDLE_RUNTIME_EXEC_FOOTPRINT_H

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

struct Footprint {
  // In one run, or one training step.
  uint64_t launches = 0;
  uint64_t collectives = 0;
  uint64_t sends = 0;

  /// Resident parameters, with their working copies.
  uint64_t weightBytes = 0;
  uint64_t optimizerBytes = 0;
  uint64_t gradientBytes = 0;
  uint64_t cachePageBytes = 0;
  // These are unknown if they depend on the inputs' shapes.
  /// What is kept for the backward pass.
  std::optional<uint64_t> activationBytes;
  /// The activations, and the memory that the calls share.
  std::optional<uint64_t> arenaBytes;
};

/// Each field is the largest of any stage, among a few ranks of each that
/// include the first. `manifest` must be valid.
Result<Footprint> busiestFootprint(const format::Manifest &manifest);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_EXEC_FOOTPRINT_H
