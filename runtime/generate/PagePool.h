// Who holds each page of the cache, and which prefix it belongs to.

#ifndef RADDLE_RUNTIME_GENERATE_PAGEPOOL_H
#define RADDLE_RUNTIME_GENERATE_PAGEPOOL_H

#include "runtime/generate/Limits.h"

#include <list>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace raddle::runtime {

/// Names the tokens of some whole pages, from the start of a sequence. No name
/// is used twice, so it never comes to mean other tokens.
enum class Prefix : uint64_t { Empty = 0 };

/// A page is free, or held by sequences, or idle: nothing holds it, but it can
/// still be found by its tokens. The page that has been idle longest is the
/// first to be reused.
class PagePool {
public:
  struct Match {
    int64_t page = 0;
    Prefix prefix = Prefix::Empty;
  };

  explicit PagePool(const Limits &limits) : limits(limits) {}

  int64_t heldCount() const {
    return std::ssize(pages) - std::ssize(free) - std::ssize(idle);
  }
  int64_t availableCount() const { return limits.cachePages - heldCount(); }

  /// Holds one of the available pages, whose contents are undefined.
  int64_t allocate();
  void release(int64_t page);

  /// Holds the page that has exactly `tokens` after `before`, if there is one.
  std::optional<Match> share(Prefix before, std::span<const int64_t> tokens);
  /// Lets `share` find `page`, which must not be written again, unless another
  /// has those tokens. Returns the prefix that ends with them.
  Prefix publish(int64_t page, Prefix before, std::span<const int64_t> tokens);

  /// Forgets every page and every holder.
  void clear();

private:
  using Key = std::pair<Prefix, std::vector<int64_t>>;
  using Index = std::map<Key, Match>;

  struct Page {
    int64_t holders = 0;
    std::optional<Index::iterator> entry;
    /// Valid while it is idle.
    std::list<int64_t>::iterator idlePlace;
  };

  Page &at(int64_t page) { return pages[page - limits.scratchPages()]; }

  Limits limits;
  /// Those that have ever been used. The memory of the others is untouched.
  std::vector<Page> pages;
  std::vector<int64_t> free;
  std::list<int64_t> idle;
  Index index;
  uint64_t prefixCount = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_PAGEPOOL_H
