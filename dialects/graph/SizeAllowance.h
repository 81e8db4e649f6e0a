// A bound on the arithmetic that one question about sizes may take.

#ifndef RADDLE_DIALECTS_GRAPH_SIZEALLOWANCE_H
#define RADDLE_DIALECTS_GRAPH_SIZEALLOWANCE_H

#include <cstdint>

namespace raddle::graph {

/// While one lives, the sizes that this thread makes may have only so many
/// parts in all. One that is made within another shares its parts.
class SizeAllowance {
public:
  SizeAllowance();
  ~SizeAllowance();
  SizeAllowance(const SizeAllowance &) = delete;
  SizeAllowance &operator=(const SizeAllowance &) = delete;

  /// Past the bound it throws `std::length_error`, and not a `BuildError`,
  /// which a proof would take for a failed attempt.
  static void spend(int64_t parts);

private:
  bool isOutermost;
};

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_SIZEALLOWANCE_H
