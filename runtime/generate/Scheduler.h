// Decides which tokens each step computes, and in which pages.

#ifndef RADDLE_RUNTIME_GENERATE_SCHEDULER_H
#define RADDLE_RUNTIME_GENERATE_SCHEDULER_H

#include "runtime/generate/Batch.h"
#include "runtime/generate/PagePool.h"
#include "runtime/generate/Request.h"

namespace raddle::runtime {

/// One run of the model. It refers to nothing in the scheduler.
struct Step {
  struct Member {
    int64_t request = 0;
    /// The position that follows its tokens in this step.
    int64_t end = 0;
  };
  struct Sample : Member {
    Sampling sampling;
  };

  Batch batch;
  /// Without the padding.
  int64_t tokenCount = 0;
  std::vector<Member> members;
  /// For each row of logits that matters.
  std::vector<Sample> samples;
};

/// First come, first served. A request that lacks a page takes it from the
/// youngest, which waits and is later recomputed. The oldest therefore always
/// advances, and each request becomes the oldest in its turn.
class Scheduler {
public:
  explicit Scheduler(const Limits &limits) : limits(limits), pool(limits) {}

  /// `request` must fit the limits. Returns its number.
  int64_t add(Request request);
  /// Accepts a number that it does not know.
  void remove(int64_t number);

  /// Leaves `step` without members only if there are no requests. What it plans
  /// counts as being in the cache: unless the step runs, call `restart`.
  void plan(Step &step);
  /// Forgets what the cache holds, and makes every request wait.
  void restart();
  /// Admits only so many requests to a step. Each that is removed doubles it.
  void narrowTo(int64_t requests) { width = requests; }

  /// Gives a request its next token. Nothing means that it has been removed,
  /// and any finish removes it.
  std::optional<Finish> append(int64_t number, int64_t token);
  void noteSuccess(const Step::Member &member);
  /// Returns how many of its steps have failed since it last got further than
  /// ever, or 0 if it has been removed.
  int noteFailure(const Step::Member &member);

  int64_t runningCount() const { return std::ssize(running); }
  int64_t waitingCount() const { return std::ssize(waiting); }
  int64_t heldPages() const { return pool.heldCount(); }
  int64_t tokensReused() const { return reusedCount; }

private:
  /// What the cache holds of a sequence.
  struct Cached {
    int64_t tokens = 0;
    std::vector<int64_t> pages;
    /// The first pages have left the window, and their entries are 0.
    int64_t releasedPages = 0;
    /// Of its whole pages.
    Prefix prefix = Prefix::Empty;
  };
  struct Sequence {
    /// The prompt, and then what has been generated.
    std::vector<int64_t> tokens;
    int64_t maxTokens = 0;
    std::vector<int64_t> stopTokens;
    Sampling sampling;
    Cached cached;
    int64_t furthest = 0;
    int failures = 0;
  };
  /// By number, and so by age.
  using Sequences = std::map<int64_t, Sequence>;

  std::span<const int64_t> tokensOfPage(const Sequence &sequence,
                                        int64_t index) const;
  void sharePrefix(Sequence &sequence);
  void releaseBeforeWindow(Sequence &sequence);
  void releaseAll(Sequence &sequence);
  /// How many more tokens its pages and the available ones hold.
  int64_t roomFor(const Sequence &sequence) const;
  bool admitOldest();
  void preemptYoungest();
  /// Plans at most `budget` tokens. Returns false if pages were lacking.
  bool advance(Sequences::value_type &entry, int64_t budget, Step &step);

  Limits limits;
  int64_t width = limits.stepRequests;
  PagePool pool;
  /// Each is older than any that waits.
  Sequences running;
  Sequences waiting;
  int64_t requestCount = 0;
  int64_t reusedCount = 0;
  std::vector<Chunk> chunks;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_SCHEDULER_H
