// Copies with non-temporal stores.

#include "runtime/checkpoint/StreamingCopy.h"

#include <algorithm>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace raddle::checkpoint {

void streamingCopy(const std::byte *source, std::span<std::byte> target) {
  size_t done = 0;
#ifdef __SSE2__
  constexpr size_t kLineBytes = 64;
  constexpr size_t kPageBytes = 4096;
  // The hardware prefetches within each page, so several are read in turn.
  constexpr size_t kBlockBytes = 4 * kPageBytes;
  done = std::min(-reinterpret_cast<uintptr_t>(target.data()) % kLineBytes,
                  target.size());
  std::copy_n(source, done, target.data());
  for (; done + kBlockBytes <= target.size(); done += kBlockBytes)
    for (size_t line = done; line < done + kPageBytes; line += kLineBytes)
      for (size_t at = line; at < done + kBlockBytes; at += kPageBytes) {
        const auto *from = reinterpret_cast<const __m128i *>(source + at);
        auto *to = reinterpret_cast<__m128i *>(target.data() + at);
        for (size_t part = 0; part < kLineBytes / sizeof(__m128i); ++part)
          _mm_stream_si128(to + part, _mm_loadu_si128(from + part));
      }
  _mm_sfence();
#endif
  std::copy_n(source + done, target.size() - done, target.data() + done);
}

} // namespace raddle::checkpoint
