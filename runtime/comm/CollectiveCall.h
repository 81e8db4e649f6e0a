// One collective, and where its bytes lie.

#ifndef RADDLE_RUNTIME_COMM_COLLECTIVECALL_H
#define RADDLE_RUNTIME_COMM_COLLECTIVECALL_H

#include "runtime/comm/Group.h"
#include "runtime/format/Status.h"

#include <cstddef>

namespace raddle::runtime {

/// Evenly spaced rows of bytes within a buffer.
struct Strip {
  size_t offsetBytes = 0;
  size_t rows = 0;
  size_t rowBytes = 0;
  size_t pitchBytes = 0;

  size_t sizeBytes() const { return rows * rowBytes; }
};

/// A `format::Collective` with its sizes and buffers known. Only an all-reduce
/// may have the same buffer as its input and its output.
struct CollectiveCall {
  format::Collective::Kind kind = format::Collective::ALL_REDUCE;
  format::Collective::Reduction reduction = format::Collective::SUM;
  format::ElementType type = format::F32;
  Group group;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t partColumns = 0;
  const std::byte *input = nullptr;
  std::byte *output = nullptr;
  /// For an all-to-all: null, or how many rows each member needs, as I64s.
  const std::byte *counts = nullptr;
  /// The next call is started at once, and differs only in sizes and buffers.
  bool joinsNext = false;

  bool hasParts() const {
    return kind == format::Collective::ALL_GATHER ||
           kind == format::Collective::REDUCE_SCATTER;
  }

  // These need sizes that have passed `checkSizes`.
  size_t matrixBytes() const;
  /// The columns of the matrix that are the part of `member`.
  Strip partOfWhole(int member) const;
  size_t inputBytes() const;
  size_t outputBytes() const;
};

/// Fails if the whole is absurdly large, or if the parts do not cover it.
Status checkSizes(const CollectiveCall &call);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_COLLECTIVECALL_H
