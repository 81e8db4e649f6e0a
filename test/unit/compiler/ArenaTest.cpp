// Checks the arena's packing on random live ranges, at sizes it has not seen.

#include "passes/schedule/Arena.h"

#include <gtest/gtest.h>

#include <random>

namespace raddle::schedule {
namespace {

/// The end of each buffer, as the runtime would lay them out.
std::vector<int64_t> endsOf(const std::vector<Placement> &placements,
                            const std::vector<int64_t> &sizes) {
  std::vector<int64_t> ends(sizes.size(), -1);
  for (const Placement &placement : placements) {
    int64_t begin = 0;
    for (size_t below : placement.restsOn) {
      EXPECT_GE(ends[below], 0) << "rests on a buffer that comes later";
      begin = std::max(begin, ends[below]);
    }
    ends[placement.buffer] = begin + sizes[placement.buffer];
  }
  return ends;
}

TEST(ArenaTest, BuffersInUseTogetherNeverOverlap) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<LiveRange> ranges(1 + random() % 60);
    std::vector<int64_t> sizes;
    for (LiveRange &range : ranges) {
      range.first = random() % 40;
      range.last = range.first + random() % (random() % 4 == 0 ? 40 : 4);
      range.exampleBytes = int64_t(random() % 5) * 64;
      sizes.push_back(1 + int64_t(random() % 1000));
    }

    std::vector<Placement> placements = packArena(ranges);

    ASSERT_EQ(placements.size(), ranges.size());
    size_t supports = 0;
    for (const Placement &placement : placements)
      supports += placement.restsOn.size();
    EXPECT_LE(supports, 3 * ranges.size());
    std::vector<int64_t> ends = endsOf(placements, sizes);
    for (size_t i = 0; i < ranges.size(); ++i)
      for (size_t j = 0; j < i; ++j)
        ASSERT_TRUE(ranges[i].last < ranges[j].first ||
                    ranges[j].last < ranges[i].first ||
                    ends[i] <= ends[j] - sizes[j] ||
                    ends[j] <= ends[i] - sizes[i])
            << "seed " << seed << ", buffers " << i << " and " << j;
  }
}

TEST(ArenaTest, DepthAddsNoMemory) {
  // Each layer normalises, expands, and contracts onto the residual stream.
  std::vector<LiveRange> ranges;
  std::vector<int64_t> sizes;
  for (size_t step = 1; step < 3000; step += 3)
    ranges.insert(ranges.end(), {{step - 1, step + 2, 64},
                                 {step, step + 1, 64},
                                 {step + 1, step + 2, 256}});
  for (const LiveRange &range : ranges)
    sizes.push_back(range.exampleBytes);

  std::vector<int64_t> ends = endsOf(packArena(ranges), sizes);

  EXPECT_LE(std::ranges::max(ends), 256 + 3 * 64);
}

} // namespace
} // namespace raddle::schedule
