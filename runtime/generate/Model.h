// What the engine needs from a model.

#ifndef RADDLE_RUNTIME_GENERATE_MODEL_H
#define RADDLE_RUNTIME_GENERATE_MODEL_H

#include "runtime/format/Status.h"
#include "runtime/generate/Batch.h"

namespace raddle::runtime {

/// A model with a paged cache, which lasts from run to run.
class Model {
public:
  virtual ~Model() = default;

  virtual const Limits &limits() const = 0;

  /// Writes the batch's tokens into the cache, and returns a row of logits for
  /// each of `batch.sampled`, valid until the next run. After a failure the
  /// model can run again, but the cache may hold anything.
  virtual Result<std::span<const float>> run(const Batch &batch) = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_MODEL_H
