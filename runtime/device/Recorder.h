// Notes what one rank does, and when.

#ifndef RADDLE_RUNTIME_DEVICE_RECORDER_H
#define RADDLE_RUNTIME_DEVICE_RECORDER_H

#include "runtime/cluster/Trace.h"

#include <chrono>
#include <mutex>

namespace raddle::runtime {

/// Any thread may add to it.
class Recorder {
public:
  explicit Recorder(int rank) : rank(rank) {}

  /// The processes of one machine share this clock.
  static double nowSeconds() {
    return std::chrono::duration<double>(
               std::chrono::steady_clock::now().time_since_epoch())
        .count();
  }

  /// Adds a span that has started, and that ends now.
  void end(cluster::Trace::Span span) {
    span.durationSeconds = nowSeconds() - span.startSeconds;
    span.rank = rank;
    std::lock_guard lock(mutex);
    spans.push_back(std::move(span));
  }

  std::vector<cluster::Trace::Span> takeSpans() {
    std::lock_guard lock(mutex);
    return std::exchange(spans, {});
  }

private:
  int rank;
  std::mutex mutex;
  std::vector<cluster::Trace::Span> spans;
};

/// Returns `work()`. If there is a recorder, it gets a span called `name()`.
template <typename Name, typename Work>
auto timed(Recorder *recorder, const char *category, Name name, Work work,
           std::optional<int> microbatch = {}) {
  if (!recorder)
    return work();
  cluster::Trace::Span span = {
      .name = name(), .category = category, .microbatch = microbatch};
  span.startSeconds = Recorder::nowSeconds();
  auto result = work();
  recorder->end(std::move(span));
  return result;
}

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_RECORDER_H
