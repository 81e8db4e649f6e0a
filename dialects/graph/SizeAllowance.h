// A bound on the arithmetic that one question about sizes may take.

#ifndef RADDLE_DIALECTS_GRAPH_SIZEALLOWANCE_H
#define RADDLE_DIALECTS_GRAPH_SIZEALLOWANCE_H

#include <cstdint>

namespace raddle::graph {

/// While one lives, this thread's arithmetic on sizes may take only so many
/// steps, each about the visit of one part. One within another shares them.
class SizeAllowance {
public:
  SizeAllowance();
  ~SizeAllowance();
  SizeAllowance(const SizeAllowance &) = delete;
  SizeAllowance &operator=(const SizeAllowance &) = delete;

  /// Past the bound it throws `std::length_error`, and not a `BuildError`,
  /// which a proof would take for a failed attempt.
  static void spend(int64_t steps);

private:
  bool isOutermost;
};

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_SIZEALLOWANCE_H
