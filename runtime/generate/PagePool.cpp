// Counts each page's holders, and keeps a tree of prefixes by their tokens.

#include "runtime/generate/PagePool.h"

namespace raddle::runtime {

int64_t PagePool::allocate() {
  int64_t page = 0;
  if (!free.empty()) {
    page = free.back();
    free.pop_back();
  } else if (idle.empty() || std::ssize(pages) < limits.eagerPages) {
    page = limits.scratchPages() + std::ssize(pages);
    pages.emplace_back();
  } else {
    // Pages that follow it can no longer be found, and go in their turn.
    page = idle.front();
    idle.pop_front();
    index.erase(at(page).entry.value());
  }
  at(page) = {.holders = 1};
  return page;
}

void PagePool::release(int64_t page) {
  Page &record = at(page);
  if (--record.holders != 0)
    return;
  if (record.entry)
    record.idlePlace = idle.insert(idle.end(), page);
  else
    free.push_back(page);
}

std::optional<PagePool::Match>
PagePool::share(Prefix before, std::span<const int64_t> tokens) {
  auto found = index.find({before, {tokens.begin(), tokens.end()}});
  if (found == index.end())
    return std::nullopt;
  if (Page &record = at(found->second.page); record.holders++ == 0)
    idle.erase(record.idlePlace);
  return found->second;
}

Prefix PagePool::publish(int64_t page, Prefix before,
                         std::span<const int64_t> tokens) {
  auto [entry, isNew] =
      index.try_emplace({before, {tokens.begin(), tokens.end()}},
                        Match{page, Prefix{++prefixCount}});
  if (isNew)
    at(page).entry = entry;
  return entry->second.prefix;
}

void PagePool::clear() {
  pages.clear();
  free.clear();
  idle.clear();
  index.clear();
}

} // namespace raddle::runtime
