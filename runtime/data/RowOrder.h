// The order in which a job reads the rows of its data.

#ifndef RADDLE_RUNTIME_DATA_ROWORDER_H
#define RADDLE_RUNTIME_DATA_ROWORDER_H

#include <cstdint>
#include <optional>

namespace raddle::runtime {

/// An endless sequence of epochs, each of which has every row once. It has no
/// state, so any rank can start anywhere.
struct RowOrder {
  uint64_t rowCount = 1;
  /// With a seed, each epoch is a permutation of its own.
  std::optional<uint64_t> seed;

  /// The row that is read after `position` others.
  uint64_t rowAt(uint64_t position) const;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_ROWORDER_H
