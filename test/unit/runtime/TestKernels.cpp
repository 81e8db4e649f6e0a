// Kernels for hand-built plans. Each task is one element.

#include "runtime/device/EmulatedKernelAbi.h"
#include "runtime/device/KernelAbi.h"

#include <cmath>

using namespace raddle::emulator;
using raddle::runtime::CpuKernel;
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

/// (f32 x) -> x + the first symbol
KERNEL(shift) {
  for (int64_t i = first; i < end; ++i)
    as<float>(buffers[1])[i] =
        as<float>(buffers[0])[i] + static_cast<float>(symbols[0]);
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

/// (f32 a, f32 b) -> the square of a - b, as f64
KERNEL(squaredError) {
  for (int64_t i = first; i < end; ++i) {
    double error = as<float>(buffers[0])[i] - as<float>(buffers[1])[i];
    as<double>(buffers[2])[i] = error * error;
  }
}

/// (f32 a, f32 b) -> what `squaredError` gives, except in a process's sixth
/// call
KERNEL(flakyError) {
  static int callCount = 0;
  double error = *as<float>(buffers[0]) - *as<float>(buffers[1]);
  *as<double>(buffers[2]) = error * error + (++callCount == 6 ? 1 : 0);
}

/// (f32 goal, f64 rate, f32 x) -> x + rate * (goal - x)
KERNEL(approach) {
  auto rate = static_cast<float>(*as<double>(buffers[1]));
  for (int64_t i = first; i < end; ++i) {
    float x = as<float>(buffers[2])[i];
    as<float>(buffers[3])[i] = x + rate * (as<float>(buffers[0])[i] - x);
  }
}

/// () -> the symbols, as i64. A CUDA plan must have two.
KERNEL(copySymbols) {
  for (int64_t i = first; i < end; ++i)
    as<int64_t>(buffers[0])[i] = symbols[i];
}

// A decoder whose cache holds its tokens. The first three buffers are a batch's
// positions, sequences and page table, and the third symbol is its width.

static int64_t slotOf(void *const *buffers, const int64_t *symbols,
                      int64_t token, int64_t position) {
  constexpr int64_t kPageTokens = 16;
  int64_t *row =
      as<int64_t>(buffers[2]) + as<int64_t>(buffers[1])[token] * symbols[2];
  return row[position / kPageTokens] * kPageTokens + position % kPageTokens;
}

/// (batch, i64 tokens) -> the cache, as f32
KERNEL(remember) {
  for (int64_t i = first; i < end; ++i)
    as<float>(
        buffers[4])[slotOf(buffers, symbols, i, as<int64_t>(buffers[0])[i])] =
        static_cast<float>(as<int64_t>(buffers[3])[i] + 1);
}

/// (batch, i64 sampled, f32 cache) -> rows of 97 logits, each 1 at a weighted
/// sum of the cache and 0 elsewhere
KERNEL(predict) {
  constexpr int64_t kVocabulary = 97;
  for (int64_t i = first; i < end; ++i) {
    int64_t token = as<int64_t>(buffers[3])[i];
    int64_t sum = 0;
    for (int64_t seen = 0; seen <= as<int64_t>(buffers[0])[token]; ++seen)
      sum += (seen + 1) *
             static_cast<int64_t>(
                 as<float>(buffers[4])[slotOf(buffers, symbols, token, seen)]);
    for (int64_t next = 0; next < kVocabulary; ++next)
      as<float>(buffers[5])[i * kVocabulary + next] = next == sum % kVocabulary;
  }
}

// The same kernels for the CUDA emulator, with one thread in each block.

Hooks hooks asm("raddle.hooks");

template <CpuKernel kernel, int kBuffers>
static void runBlock(const uint64_t *parameters) {
  void *buffers[kBuffers];
  for (void *&buffer : buffers)
    buffer = reinterpret_cast<void *>(*parameters++);
  auto *fault = reinterpret_cast<KernelFault *>(*parameters++);
  int64_t task = hooks.blockIndex();
  float scratch = 0;
  kernel(buffers, reinterpret_cast<const int64_t *>(parameters), task, task + 1,
         &scratch, fault);
}

#define EMULATE(name, buffers, symbols)                                        \
  EmulatedKernel name##Emulated asm("raddle.kernel." #name) = {                \
      runBlock<name, buffers>, (buffers) + 1 + (symbols), /*threads=*/1}

EMULATE(add, 3, 0);
EMULATE(scale, 3, 0);
EMULATE(shift, 2, 1);
EMULATE(exponential, 2, 0);
EMULATE(lookUp, 3, 0);
EMULATE(copySymbols, 1, 2);
EMULATE(remember, 5, 5);
EMULATE(predict, 6, 5);
