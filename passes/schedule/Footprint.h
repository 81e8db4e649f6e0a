// The memory that tensors take.

#ifndef RADDLE_PASSES_SCHEDULE_FOOTPRINT_H
#define RADDLE_PASSES_SCHEDULE_FOOTPRINT_H

#include "dialects/graph/Size.h"

namespace raddle::schedule {

inline Size sizeBytes(graph::TensorType type) {
  return type.getNumElements() * type.getElementBytes();
}

/// The bytes of `tensor` on the first rank, at the module's example sizes.
inline int64_t exampleBytes(Value tensor) {
  return graph::evaluateExample(sizeBytes(graph::typeOf(tensor)),
                                tensor.getParentBlock()->getParentOp());
}

} // namespace raddle::schedule

#endif // RADDLE_PASSES_SCHEDULE_FOOTPRINT_H
