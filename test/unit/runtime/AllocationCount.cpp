// Replaces the global allocator with one that counts.

#include "test/unit/runtime/AllocationCount.h"

#include <cstdlib>
#include <new>

void *operator new(size_t sizeBytes) {
  ++raddle::test::allocationCount;
  if (void *block = std::malloc(sizeBytes))
    return block;
  throw std::bad_alloc();
}
void operator delete(void *block) noexcept { std::free(block); }
void operator delete(void *block, size_t) noexcept { std::free(block); }
