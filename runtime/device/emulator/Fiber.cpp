// Switches stacks with `_longjmp`, since `swapcontext` makes a system call each
// time. A context serves only to reach a new stack once.

// The fortified `_longjmp` takes a jump to another stack for corruption.
#undef _FORTIFY_SOURCE

#include "runtime/device/emulator/Fiber.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

namespace raddle::emulator {

constexpr size_t kStackBytes = 256 << 10;

static Fiber *newest;

Result<std::unique_ptr<Fiber>> Fiber::create(void (*body)()) {
  void *stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED)
    return Error::fromErrno("cannot allocate a stack");
  std::unique_ptr<Fiber> fiber(new Fiber(body, stack));
  ucontext_t context;
  if (mprotect(stack, getpagesize(), PROT_NONE) != 0 ||
      getcontext(&context) != 0)
    return Error::fromErrno("cannot prepare a stack");
  // Stacks that ended alike would all compete for the same few cache sets.
  static size_t count = 0;
  context.uc_stack = {.ss_sp = stack,
                      .ss_size = kStackBytes - count++ % 64 * 448};
  context.uc_link = nullptr;
  makecontext(&context, bootstrap, 0);
  newest = fiber.get();
  if (_setjmp(newest->caller) == 0)
    setcontext(&context);
  return fiber;
}

Fiber::~Fiber() { munmap(stack, kStackBytes); }

void Fiber::bootstrap() {
  Fiber *volatile self = newest;
  if (_setjmp(self->beginning) != 0)
    self->body();
  _longjmp(self->caller, 1);
}

void Fiber::enter(std::jmp_buf &point) {
  if (_setjmp(caller) == 0)
    _longjmp(point, 1);
}

void Fiber::pause() {
  if (_setjmp(paused) == 0)
    _longjmp(caller, 1);
}

} // namespace raddle::emulator
