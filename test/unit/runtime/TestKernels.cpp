// Kernels for hand-built plans. Each task is one element.

#include "runtime/device/KernelAbi.h"

#include <cmath>

using raddle::runtime::KernelFault;

#define KERNEL(name)                                                           \
  extern "C" void name(void *const *buffers, const int64_t *symbols,           \
                       int64_t first, int64_t end, void *scratch,              \
                       KernelFault *fault)

template <typename T> static T *as(void *buffer) {
  return static_cast<T *>(buffer);
}

/// (f32 a, f32 b) -> a + b
KERNEL(add) {
  for (int64_t i = first; i < end; ++i)
    as<float>(buffers[2])[i] =
        as<float>(buffers[0])[i] + as<float>(buffers[1])[i];
}

/// (f32 x, f32 scalar) -> x * scalar
KERNEL(scale) {
  for (int64_t i = first; i < end; ++i)
    as<float>(buffers[2])[i] =
        as<float>(buffers[0])[i] * *as<float>(buffers[1]);
}

/// (f32 x) -> e to the x, by way of libm and 4 bytes of scratch.
KERNEL(exponential) {
  for (int64_t i = first; i < end; ++i) {
    *as<volatile float>(scratch) = as<float>(buffers[0])[i];
    as<float>(buffers[1])[i] = expf(*as<volatile float>(scratch));
  }
}

/// (f32 table[4], i64 ids) -> table[ids]
KERNEL(lookUp) {
  constexpr int64_t kRows = 4;
  for (int64_t i = first; i < end; ++i) {
    int64_t id = as<int64_t>(buffers[1])[i];
    if (id < 0 || id >= kRows) {
      *fault = {.site = 1, .index = id, .extent = kRows};
      id = 0;
    }
    as<float>(buffers[2])[i] = as<float>(buffers[0])[id];
  }
}

/// () -> the symbols, as i64.
KERNEL(copySymbols) {
  for (int64_t i = first; i < end; ++i)
    as<int64_t>(buffers[0])[i] = symbols[i];
}
