// Shuffles without a table, by enciphering a row's place in its epoch.

#include "runtime/data/RowOrder.h"

#include "runtime/data/Random.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace raddle::runtime {

/// A Feistel network: a permutation of the numbers of `2 * halfBits` bits.
static uint64_t encipher(uint64_t number, int halfBits, uint64_t key) {
  constexpr uint64_t kRounds = 8;
  uint64_t mask = (uint64_t{1} << halfBits) - 1;
  uint64_t high = number >> halfBits;
  uint64_t low = number & mask;
  for (uint64_t round = 0; round < kRounds; ++round)
    high = std::exchange(low, high ^ (randomBits({key, round, low}) & mask));
  return high << halfBits | low;
}

uint64_t RowOrder::rowAt(uint64_t position) const {
  uint64_t row = position % rowCount;
  if (!seed)
    return row;
  // Narrower halves favour some permutations over others.
  constexpr int kMinHalfBits = 3;
  int halfBits =
      std::max<int>((std::bit_width(rowCount - 1) + 1) / 2, kMinHalfBits);
  uint64_t key = randomBits({*seed, position / rowCount});
  // Following the cycle until it is back among the rows permutes just those.
  do
    row = encipher(row, halfBits, key);
  while (row >= rowCount);
  return row;
}

} // namespace raddle::runtime
