// The sizes within which an engine works.

#ifndef RADDLE_RUNTIME_GENERATE_LIMITS_H
#define RADDLE_RUNTIME_GENERATE_LIMITS_H

#include <algorithm>
#include <cstdint>

namespace raddle::runtime {

struct Limits {
  /// The length of a sequence that nothing else limits.
  static constexpr int64_t kMaxTokens = int64_t{1} << 30;

  int64_t vocabulary = 0;
  int64_t pageTokens = 0;
  /// A token sees this many positions, its own included.
  int64_t window = kMaxTokens;
  /// The longest sequence that the model takes.
  int64_t contextTokens = kMaxTokens;

  /// The pages that requests share. They follow the scratch pages.
  int64_t cachePages = 0;
  /// Once this many have been touched, a prefix that no request uses gives up
  /// its pages before any more are.
  int64_t eagerPages = 0;

  int64_t stepTokens = 0;
  /// At most `stepTokens`.
  int64_t stepRequests = 0;
  /// Whether each new shape is costly, as it is on a GPU.
  bool padsBatches = false;
  int samplingThreads = 1;

  int64_t pagesFor(int64_t tokens) const {
    return (tokens + pageTokens - 1) / pageTokens;
  }
  /// The most pages that one token reads.
  int64_t windowPages() const { return pagesFor(window - 1) + 1; }
  /// The first pages, for padding and for the unused entries of a page table.
  int64_t scratchPages() const {
    return padsBatches ? pagesFor(stepTokens / 2 + 1) : 1;
  }
  int64_t cacheTokens() const { return cachePages * pageTokens; }
  int64_t maxSequenceTokens() const {
    return cachePages >= windowPages() ? contextTokens
                                       : std::min(contextTokens, cacheTokens());
  }
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_LIMITS_H
