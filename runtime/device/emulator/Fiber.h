// A stack of its own for a function that can pause.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_FIBER_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_FIBER_H

#include "runtime/format/Status.h"

#include <csetjmp>
#include <memory>

namespace raddle::emulator {

class Fiber {
public:
  static Result<std::unique_ptr<Fiber>> create(void (*body)());
  Fiber(const Fiber &) = delete;
  ~Fiber();

  /// Runs the body from its start, until it pauses or returns. A body that was
  /// paused is abandoned, and its destructors never run.
  void start() { enter(beginning); }
  void resume() { enter(paused); }
  /// From the body: returns from `start` or `resume`.
  void pause();

private:
  Fiber(void (*body)(), void *stack) : body(body), stack(stack) {}
  void enter(std::jmp_buf &point);
  [[noreturn]] static void bootstrap();

  void (*body)();
  void *stack;
  std::jmp_buf beginning, paused, caller;
};

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_FIBER_H
