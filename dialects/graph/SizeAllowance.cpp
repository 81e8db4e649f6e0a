// Sizes are values with no state, so the count is the thread's.

#include "dialects/graph/SizeAllowance.h"

#include <optional>
#include <stdexcept>
#include <string>

namespace raddle::graph {

/// A deep network that pads a dynamic image at each stride takes a million.
constexpr int64_t kMaxSpentParts = 1 << 24;

/// Set while an allowance lives.
static thread_local std::optional<int64_t> spentParts;

SizeAllowance::SizeAllowance() : isOutermost(!spentParts) {
  if (isOutermost)
    spentParts = 0;
}

SizeAllowance::~SizeAllowance() {
  if (isOutermost)
    spentParts.reset();
}

void SizeAllowance::spend(int64_t parts) {
  if (spentParts && (*spentParts += parts) > kMaxSpentParts)
    throw std::length_error("simplifying a size is past the limit of " +
                            std::to_string(kMaxSpentParts) +
                            " steps; fix the inputs' shapes with --shape");
}

} // namespace raddle::graph
