// Paces a busy wait.

#ifndef RADDLE_RUNTIME_DEVICE_BACKOFF_H
#define RADDLE_RUNTIME_DEVICE_BACKOFF_H

#include <thread>

namespace raddle::runtime {

/// Spins for a few microseconds, and from then on offers the core to others:
/// with more threads than cores, the awaited thread may need it.
class Backoff {
public:
  explicit Backoff(int spins = 256) : spinsLeft(spins) {}

  void pause() {
    if (isYielding())
      return std::this_thread::yield();
    --spinsLeft;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
  }

  bool isYielding() const { return spinsLeft == 0; }

private:
  int spinsLeft;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_BACKOFF_H
