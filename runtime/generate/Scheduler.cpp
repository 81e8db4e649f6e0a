// Fills a step with the running requests, and then admits those that wait.

#include "runtime/generate/Scheduler.h"

#include <utility>

namespace raddle::runtime {

int64_t Scheduler::add(Request request) {
  int64_t maxTokens = std::ssize(request.prompt) + request.maxNewTokens;
  waiting.emplace(++requestCount,
                  Sequence{std::move(request.prompt), maxTokens,
                           std::move(request.stopTokens), request.sampling});
  return requestCount;
}

void Scheduler::remove(int64_t number) {
  width = std::min(2 * width, limits.stepRequests);
  waiting.erase(number);
  if (auto node = running.extract(number))
    releaseAll(node.mapped());
}

void Scheduler::restart() {
  for (auto &[number, sequence] : running)
    sequence.cached = {};
  waiting.merge(running);
  pool.clear();
}

std::span<const int64_t> Scheduler::tokensOfPage(const Sequence &sequence,
                                                 int64_t index) const {
  return std::span(sequence.tokens)
      .subspan(index * limits.pageTokens, limits.pageTokens);
}

void Scheduler::sharePrefix(Sequence &sequence) {
  Cached &cached = sequence.cached;
  // The last token is always computed, for its logits.
  while (cached.tokens + limits.pageTokens < std::ssize(sequence.tokens)) {
    std::optional<PagePool::Match> match = pool.share(
        cached.prefix, tokensOfPage(sequence, std::ssize(cached.pages)));
    if (!match)
      break;
    cached.pages.push_back(match->page);
    cached.prefix = match->prefix;
    cached.tokens += limits.pageTokens;
  }
  releaseBeforeWindow(sequence);
}

void Scheduler::releaseBeforeWindow(Sequence &sequence) {
  Cached &cached = sequence.cached;
  int64_t firstSeen = cached.tokens + 1 - limits.window;
  while (cached.releasedPages < firstSeen / limits.pageTokens)
    pool.release(std::exchange(cached.pages[cached.releasedPages++], 0));
}

void Scheduler::releaseAll(Sequence &sequence) {
  // The last page goes first: a page is of no use without those before it.
  Cached cached = std::exchange(sequence.cached, {});
  for (int64_t index = std::ssize(cached.pages); index > cached.releasedPages;)
    pool.release(cached.pages[--index]);
}

int64_t Scheduler::roomFor(const Sequence &sequence) const {
  return (std::ssize(sequence.cached.pages) + pool.availableCount()) *
             limits.pageTokens -
         sequence.cached.tokens;
}

bool Scheduler::admitOldest() {
  // It runs from here on, so that `restart` finds whatever it holds.
  Sequence &sequence =
      running.insert(waiting.extract(waiting.begin())).position->second;
  sharePrefix(sequence);
  // It starts only with room for all its prompt, and for the others to grow by
  // a page each. With less it would soon lose what it had computed.
  int64_t needed =
      std::min(std::ssize(sequence.tokens) - sequence.cached.tokens,
               limits.window + limits.stepTokens);
  int64_t others = runningCount() - 1;
  if (others != 0 && roomFor(sequence) < needed + others * limits.pageTokens) {
    preemptYoungest();
    return false;
  }
  reusedCount += sequence.cached.tokens;
  return true;
}

void Scheduler::preemptYoungest() {
  releaseAll(waiting.insert(running.extract(std::prev(running.end())))
                 .position->second);
}

bool Scheduler::advance(Sequences::value_type &entry, int64_t budget,
                        Step &step) {
  auto &[number, sequence] = entry;
  Cached &cached = sequence.cached;
  int64_t wanted =
      std::min(std::ssize(sequence.tokens) - cached.tokens, budget);
  bool hasRoom = roomFor(sequence) >= wanted;
  while (roomFor(sequence) == 0 && running.rbegin()->first != number)
    preemptYoungest();
  int64_t first = cached.tokens;
  int64_t count = std::min(wanted, roomFor(sequence));
  if (count == 0)
    return false;

  cached.tokens += count;
  while (std::ssize(cached.pages) < limits.pagesFor(cached.tokens))
    cached.pages.push_back(pool.allocate());
  // A layer writes all of a step's keys before it reads any, so a request that
  // comes later in this very step can share these pages.
  for (int64_t index = first / limits.pageTokens;
       index < cached.tokens / limits.pageTokens; ++index)
    cached.prefix = pool.publish(cached.pages[index], cached.prefix,
                                 tokensOfPage(sequence, index));

  bool isSampled = cached.tokens == std::ssize(sequence.tokens);
  chunks.push_back({std::span(sequence.tokens).subspan(first, count), first,
                    cached.pages, isSampled});
  step.tokenCount += count;
  step.members.push_back({number, cached.tokens});
  if (isSampled)
    step.samples.push_back({step.members.back(), sequence.sampling});
  return hasRoom;
}

void Scheduler::plan(Step &step) {
  chunks.clear();
  step.tokenCount = 0;
  step.members.clear();
  step.samples.clear();
  for (auto &[number, sequence] : running)
    releaseBeforeWindow(sequence);

  bool hasRoom = true;
  for (int64_t visited = 0; Sequences::value_type &entry : running) {
    // A long prompt leaves a token for each request behind it.
    int64_t younger = runningCount() - ++visited;
    hasRoom &=
        advance(entry, limits.stepTokens - step.tokenCount - younger, step);
  }
  while (hasRoom && !waiting.empty() && runningCount() < width &&
         step.tokenCount < limits.stepTokens && admitOldest())
    hasRoom =
        advance(*running.rbegin(), limits.stepTokens - step.tokenCount, step);
  if (!chunks.empty())
    step.batch.assign(chunks, limits);
}

std::optional<Finish> Scheduler::append(int64_t number, int64_t token) {
  auto found = running.find(number);
  if (found == running.end())
    return std::nullopt;
  Sequence &sequence = found->second;
  sequence.tokens.push_back(token);
  bool stops = std::ranges::count(sequence.stopTokens, token) != 0;
  if (!stops && std::ssize(sequence.tokens) < sequence.maxTokens)
    return Finish::NotYet;
  remove(number);
  return stops ? Finish::StopToken : Finish::Length;
}

void Scheduler::noteSuccess(const Step::Member &member) {
  auto found = running.find(member.request);
  if (found == running.end() || member.end <= found->second.furthest)
    return;
  found->second.furthest = member.end;
  found->second.failures = 0;
}

int Scheduler::noteFailure(const Step::Member &member) {
  auto found = running.find(member.request);
  return found == running.end() ? 0 : ++found->second.failures;
}

} // namespace raddle::runtime
