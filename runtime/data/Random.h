// Random numbers that are functions of where they are needed.

#ifndef RADDLE_RUNTIME_DATA_RANDOM_H
#define RADDLE_RUNTIME_DATA_RANDOM_H

#include <cstdint>
#include <initializer_list>

namespace raddle::runtime {

/// 64 random bits for each list of words, by SplitMix64's mixing function.
/// Resumed jobs repeat only as long as this stays as it is.
constexpr uint64_t randomBits(std::initializer_list<uint64_t> words) {
  uint64_t bits = 0;
  for (uint64_t word : words) {
    bits = (bits ^ word) + 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    bits ^= bits >> 31;
  }
  return bits;
}

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_RANDOM_H
