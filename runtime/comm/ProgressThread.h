// A thread that keeps messages moving while its owner computes.

#ifndef RADDLE_RUNTIME_COMM_PROGRESSTHREAD_H
#define RADDLE_RUNTIME_COMM_PROGRESSTHREAD_H

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace raddle::runtime {

/// The owner and the thread take turns at the same work. An owner that would
/// only wait takes the turn back, so a wait never needs a second core.
class ProgressThread {
public:
  enum class Progress : uint8_t { Moved, Blocked, Idle };

  /// `advance` does a little of the work, without blocking.
  explicit ProgressThread(std::function<Progress()> advance)
      : advance(std::move(advance)) {}
  ~ProgressThread();

  /// Gives the thread the turn. It starts the first time.
  void handOver();
  /// When this returns, the thread is outside `advance`, and stays there.
  void takeOver();

private:
  void serve();

  std::function<Progress()> advance;
  /// The thread holds it while it works.
  std::mutex mutex;
  std::condition_variable wake;
  std::atomic<bool> hasTurn = false;
  bool isStopping = false;
  std::thread thread;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_PROGRESSTHREAD_H
