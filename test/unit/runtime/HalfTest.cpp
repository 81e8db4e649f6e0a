// Tests half-precision numbers.

#include "runtime/format/Half.h"

#include <cmath>
#include <gtest/gtest.h>
#include <numeric>

namespace raddle::test {
namespace {
using namespace format;

TEST(HalfTest, Float16AgreesWithTheCompiler) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    auto expected = static_cast<float>(
        std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
    auto widened =
        static_cast<float>(std::bit_cast<Float16>(static_cast<uint16_t>(bits)));
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(widened) &&
                  std::isnan(static_cast<float>(Float16(widened))));
      continue;
    }
    ASSERT_EQ(std::bit_cast<uint32_t>(widened),
              std::bit_cast<uint32_t>(expected));
    // The midpoint to the next number is a tie; the floats beside it are not.
    auto next = static_cast<float>(
        std::bit_cast<_Float16>(static_cast<uint16_t>(bits + 1)));
    float tie = std::isfinite(next) ? std::midpoint(expected, next)
                                    : std::copysign(65520.0F, expected);
    for (float value : {expected, tie, std::nextafter(tie, 0.0F),
                        std::nextafter(tie, 2 * tie)})
      ASSERT_EQ(Float16(value).bits,
                std::bit_cast<uint16_t>(static_cast<_Float16>(value)))
          << value;
  }
}

TEST(HalfTest, BFloat16RoundsTiesToEvenAndKeepsNan) {
  auto round = [](float value) { return static_cast<float>(BFloat16(value)); };
  EXPECT_EQ(round(257), 256);
  EXPECT_EQ(round(259), 260);
  EXPECT_EQ(round(257.5), 258);
  EXPECT_TRUE(std::isnan(round(std::bit_cast<float>(0x7f800001))));
}

} // namespace
} // namespace raddle::test
