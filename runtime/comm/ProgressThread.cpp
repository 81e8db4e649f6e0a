// Polls less and less often while nothing moves.

#include "runtime/comm/ProgressThread.h"

#include <algorithm>

namespace raddle::runtime {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// A peer that is at work answers sooner than this.
constexpr Clock::duration kStayAwake = 200us;
/// Each nap ends by interrupting a kernel, where the two share a core.
constexpr Clock::duration kLongestBlockedNap = 1ms;
constexpr Clock::duration kLongestIdleNap = 100ms;

ProgressThread::~ProgressThread() {
  if (!thread.joinable())
    return;
  takeOver();
  {
    std::lock_guard lock(mutex);
    isStopping = true;
  }
  wake.notify_one();
  thread.join();
}

void ProgressThread::handOver() {
  if (!thread.joinable())
    thread = std::thread(&ProgressThread::serve, this);
  {
    std::lock_guard lock(mutex);
    hasTurn = true;
  }
  wake.notify_one();
}

void ProgressThread::takeOver() {
  if (!hasTurn)
    return;
  hasTurn = false;
  std::lock_guard lock(mutex);
}

void ProgressThread::serve() {
  std::unique_lock lock(mutex);
  Clock::time_point lastMoved = Clock::now();
  while (!isStopping) {
    if (!hasTurn) {
      wake.wait(lock);
      lastMoved = Clock::now();
      continue;
    }
    Progress progress = advance();
    Clock::duration still = Clock::now() - lastMoved;
    if (progress == Progress::Moved) {
      lastMoved += still;
    } else if (progress == Progress::Blocked && still < kStayAwake) {
      lock.unlock();
      std::this_thread::yield();
      lock.lock();
    } else {
      Clock::duration nap =
          progress == Progress::Blocked
              ? std::min(still / 2, kLongestBlockedNap)
              : std::clamp(still, kLongestBlockedNap, kLongestIdleNap);
      if (wake.wait_for(lock, nap) == std::cv_status::no_timeout)
        lastMoved = Clock::now();
    }
  }
}

} // namespace raddle::runtime
