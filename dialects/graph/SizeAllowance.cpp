// Sizes are values with no state, so the count is the thread's.

#include "dialects/graph/SizeAllowance.h"

#include <optional>
#include <stdexcept>
#include <string>

namespace raddle::graph {

/// A deep network that pads a dynamic image at each stride takes 22 million.
constexpr int64_t kMaxSteps = 1 << 27;

/// Set while an allowance lives.
static thread_local std::optional<int64_t> spentSteps;

SizeAllowance::SizeAllowance() : isOutermost(!spentSteps) {
  if (isOutermost)
    spentSteps = 0;
}

SizeAllowance::~SizeAllowance() {
  if (isOutermost)
    spentSteps.reset();
}

void SizeAllowance::spend(int64_t steps) {
  if (spentSteps && (*spentSteps += steps) > kMaxSteps)
    throw std::length_error("simplifying a size is past the limit of " +
                            std::to_string(kMaxSteps) +
                            " steps; fix the inputs' shapes with --shape");
}

} // namespace raddle::graph
