// The arithmetic of a reducing collective.

#ifndef RADDLE_RUNTIME_COMM_REDUCTION_H
#define RADDLE_RUNTIME_COMM_REDUCTION_H

#include "runtime/format/Plan.pb.h"

#include <cstddef>
#include <span>

namespace raddle::runtime {

/// Combines `terms` element by element, first to last, into `result`, which may
/// be one of them. Half-precision terms accumulate in f32, integers wrap, the
/// sum of bools is their "or", and a NaN wins a maximum.
void reduceInOrder(format::Collective::Reduction reduction,
                   format::ElementType type,
                   std::span<const std::byte *const> terms,
                   std::span<std::byte> result);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_REDUCTION_H
