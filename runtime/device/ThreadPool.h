// A pool of threads for many short parallel loops.

#ifndef RADDLE_RUNTIME_DEVICE_THREADPOOL_H
#define RADDLE_RUNTIME_DEVICE_THREADPOOL_H

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <thread>
#include <vector>

namespace raddle::runtime {

/// Two lines on x86, whose prefetcher fetches them in pairs.
constexpr size_t kCacheLineBytes = 128;

/// A loop waits for its tasks, never for a thread: one that is asleep or has
/// lost its core simply claims none.
class ThreadPool {
public:
  /// The caller of `run` counts as one of the `threads`.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  /// Calls `body(thread, first, end)` on ranges that cover [0, tasks) once, and
  /// returns when they are done. The caller is thread 0. One loop at a time.
  template <typename Body> void run(int64_t tasks, const Body &body) {
    if (tasks <= 0)
      return;
    if (tasks == 1 || threadCount == 1)
      return body(0, 0, tasks);
    share(tasks, &body,
          [](const void *erased, int thread, int64_t first, int64_t end) {
            (*static_cast<const Body *>(erased))(thread, first, end);
          });
  }

private:
  using Invoke = void (*)(const void *body, int thread, int64_t first,
                          int64_t end);

  void share(int64_t tasks, const void *body, Invoke invoke);
  void claimTasks(int thread);
  void serve(int thread);
  void stop();

  uint64_t threadCount;
  std::vector<std::thread> workers;

  // Tickets number the tasks of all loops in one sequence. So a late thread
  // cannot mistake one loop's tasks for another's, and a thread that has
  // claimed a ticket knows that `loop` describes it until it is reported done.
  struct alignas(kCacheLineBytes) {
    const void *body = nullptr;
    Invoke invoke = nullptr;
    uint64_t firstTicket = 0;
    std::atomic<uint64_t> endTicket = 0;
    /// Changes with each loop. It has 32 bits so that a futex can watch it.
    std::atomic<uint32_t> generation = 0;
    std::atomic<bool> isStopping = false;
  } loop;
  alignas(kCacheLineBytes) std::atomic<uint64_t> nextTicket = 0;
  alignas(kCacheLineBytes) std::atomic<uint64_t> doneTickets = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_THREADPOOL_H
