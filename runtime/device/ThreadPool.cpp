// Guided self-scheduling over one atomic counter.

#include "runtime/device/ThreadPool.h"

#include "runtime/device/Backoff.h"

#include <algorithm>
#include <chrono>

namespace raddle::runtime {

/// Longer than the gaps between a run's launches, since a wake-up costs tens of
/// microseconds.
constexpr std::chrono::milliseconds kStayAwake(2);

ThreadPool::ThreadPool(int threads) : threadCount(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers.emplace_back(&ThreadPool::serve, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  loop.isStopping = true;
  ++loop.generation;
  loop.generation.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::share(int64_t tasks, const void *body, Invoke invoke) {
  loop.body = body;
  loop.invoke = invoke;
  loop.firstTicket = loop.endTicket.load(std::memory_order_relaxed);
  uint64_t end = loop.firstTicket + tasks;
  loop.endTicket.store(end, std::memory_order_release);
  ++loop.generation;
  loop.generation.notify_all();

  claimTasks(0);
  for (Backoff backoff; doneTickets.load(std::memory_order_acquire) != end;)
    backoff.pause();
}

void ThreadPool::claimTasks(int thread) {
  uint64_t end = loop.endTicket.load(std::memory_order_acquire);
  uint64_t next = nextTicket.load(std::memory_order_relaxed);
  uint64_t done = 0;
  while (next < end) {
    // Long ranges first keep claims few; short ones last end the threads
    // together.
    uint64_t count = std::max<uint64_t>((end - next) / (2 * threadCount), 1);
    if (!nextTicket.compare_exchange_weak(next, next + count,
                                          std::memory_order_relaxed))
      continue;
    auto first = static_cast<int64_t>(next - loop.firstTicket);
    loop.invoke(loop.body, thread, first, first + static_cast<int64_t>(count));
    done += count;
    next = nextTicket.load(std::memory_order_relaxed);
  }
  if (done != 0)
    doneTickets.fetch_add(done, std::memory_order_release);
}

void ThreadPool::serve(int thread) {
  using Clock = std::chrono::steady_clock;
  for (;;) {
    uint32_t seen = loop.generation;
    if (loop.isStopping)
      return;
    claimTasks(thread);

    Clock::time_point bedtime = Clock::now() + kStayAwake;
    for (Backoff backoff; loop.generation == seen;) {
      if (backoff.isYielding() && Clock::now() > bedtime)
        loop.generation.wait(seen);
      else
        backoff.pause();
    }
  }
}

} // namespace raddle::runtime
