// Two loops with nothing in them but multiply-adds, or loads.

#include "tools/raddle/Ceilings.h"

#include "runtime/device/HostCpu.h"
#include "runtime/device/Recorder.h"
#include "runtime/device/ThreadPool.h"
#include "runtime/format/Mapping.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace raddle::cli {

constexpr int kTrials = 3;
constexpr int64_t kTasksPerThread = 64;
/// Enough to hide the latency of two pipes, and few enough for 16 registers.
constexpr int kChains = 12;
constexpr int64_t kTurnsPerTask = 1 << 17;
constexpr uint64_t kBufferBytes = 1 << 30;
constexpr size_t kLineBytes = 64;

/// Returns how many operations it did.
template <int Lanes> [[gnu::always_inline]] static inline double multiply() {
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
  volatile float unknown = 0.5F;
  Vector factor = Vector{} + unknown;
  Vector sums[kChains];
  for (Vector &sum : sums)
    sum = Vector{} + unknown;
  for (int64_t turn = 0; turn < kTurnsPerTask; ++turn)
    for (Vector &sum : sums)
      sum = sum * factor + factor;
  for (const Vector &sum : sums)
    for (int lane = 0; lane < Lanes; ++lane)
      unknown = sum[lane];
  return 2.0 * kTurnsPerTask * kChains * Lanes;
}

#ifdef __x86_64__
[[gnu::target("avx512f"),
  clang::min_vector_width(512)]] static double multiplyWithAvx512() {
  return multiply<16>();
}
[[gnu::target("avx2,fma")]] static double multiplyWithAvx2() {
  return multiply<8>();
}
#endif

static double multiplyInWidestVectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return multiplyWithAvx512();
  if (__builtin_cpu_supports("fma") && __builtin_cpu_supports("avx2"))
    return multiplyWithAvx2();
#endif
  return multiply<4>();
}

/// Touches each line, in several streams at once.
static double read(std::span<const std::byte> bytes, size_t streams) {
  size_t streamBytes = bytes.size() / streams;
  const volatile std::byte *start = bytes.data();
  for (size_t offset = 0; offset < streamBytes; offset += kLineBytes)
    for (size_t stream = 0; stream < streams; ++stream) [[maybe_unused]]
      std::byte seen = start[stream * streamBytes + offset];
  return double(streamBytes * streams);
}

/// `task` returns its amount of work, which is the same for all.
template <typename Task>
static double bestRate(runtime::ThreadPool &pool, int64_t tasks, Task task) {
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::atomic<double> amount = 0;
    double start = runtime::Recorder::nowSeconds();
    pool.run(tasks, [&](int, int64_t first, int64_t end) {
      for (int64_t index = first; index < end; ++index)
        amount = task(index);
    });
    double seconds = runtime::Recorder::nowSeconds() - start;
    best = std::max(best, amount * double(tasks) / seconds);
  }
  return best;
}

Result<Ceilings> measureCeilings(int threads) {
  runtime::ThreadPool pool(threads);
  int64_t tasks = kTasksPerThread * threads;
  Ceilings ceilings;
  ceilings.flopsPerSecond =
      bestRate(pool, tasks, [](int64_t) { return multiplyInWidestVectors(); });

  RADDLE_ASSIGN(format::Mapping buffer,
                format::Mapping::allocate(
                    std::min(kBufferBytes, runtime::usableMemoryBytes() / 8)));
  size_t taskBytes = buffer.sizeBytes() / tasks;
  // Until it is written, every page is one page of zeros.
  pool.run(tasks, [&](int, int64_t first, int64_t end) {
    std::memset(buffer.data() + first * taskBytes, 1,
                (end - first) * taskBytes);
  });
  // How many streams are fastest depends on the processor's prefetchers.
  for (size_t streams : {1, 3, 7})
    ceilings.bytesPerSecond = std::max(
        ceilings.bytesPerSecond, bestRate(pool, tasks, [&](int64_t task) {
          return read(buffer.bytes().subspan(task * taskBytes, taskBytes),
                      streams);
        }));
  return ceilings;
}

} // namespace raddle::cli
