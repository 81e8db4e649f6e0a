// Counts the test program's allocations.

#ifndef RADDLE_TEST_UNIT_RUNTIME_ALLOCATIONCOUNT_H
#define RADDLE_TEST_UNIT_RUNTIME_ALLOCATIONCOUNT_H

#include <atomic>
#include <cstdint>

namespace raddle::test {

/// The calls of `operator new` so far, on all threads.
inline std::atomic<int64_t> allocationCount;

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_RUNTIME_ALLOCATIONCOUNT_H
