// Has the global allocator count its calls.

#include "test/unit/runtime/AllocationCount.h"

#include <cstdlib>
#include <new>

#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)

// A sanitizer has its own allocator, which calls this.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __sanitizer_malloc_hook(const volatile void *, size_t) {
  ++raddle::test::allocationCount;
}

#else

void *operator new(size_t sizeBytes) {
  ++raddle::test::allocationCount;
  if (void *block = std::malloc(sizeBytes))
    return block;
  throw std::bad_alloc();
}
void operator delete(void *block) noexcept { std::free(block); }
void operator delete(void *block, size_t) noexcept { std::free(block); }

#endif
