// Whether a rank can finish a step whose commit it did not see.

#ifndef RADDLE_RUNTIME_EXEC_LATECOMMIT_H
#define RADDLE_RUNTIME_EXEC_LATECOMMIT_H

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

/// A step commits by the sum of its votes. If any rank has that sum, every rank
/// has begun it, and lacks only what its program writes from there on.
struct LateCommit {
  /// The variable that takes the gradient norm, if the program has one.
  std::optional<uint32_t> normVariable;
};

/// Nothing if the program writes any other variable after it begins that sum.
std::optional<LateCommit> findLateCommit(const format::Manifest &manifest,
                                         const format::Program &program);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_EXEC_LATECOMMIT_H
