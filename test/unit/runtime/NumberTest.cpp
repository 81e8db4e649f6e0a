// Tests half-precision numbers and the table of sizes.

#include "runtime/format/Half.h"
#include "runtime/format/Sizes.h"
#include "test/unit/runtime/TestPlan.h"

#include <cmath>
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

class SizesTest : public FolderTest {
protected:
  Result<int64_t> evaluate(uint32_t size, int64_t symbol) {
    std::vector<int64_t> values(plan.manifest.sizes_size());
    RADDLE_TRY(evaluateSizes(plan.manifest, {&symbol, 1}, values));
    return values[size];
  }

  TestPlan plan{path("m.plan")};
  uint32_t n = plan.extent("n", 0, 0);
};

TEST_F(SizesTest, DivisionRoundsDown) {
  uint32_t size = plan.combine(Size::FLOOR_DIV, plan.constant(-7), n);
  EXPECT_EQ(take(evaluate(size, 2)), -4);
  EXPECT_EQ(take(evaluate(size, -2)), 3);
  EXPECT_EQ(take(evaluate(size, 7)), -1);
  EXPECT_EQ(take(evaluate(size, 0)), 0);
}

TEST_F(SizesTest, OverflowNamesTheSize) {
  uint32_t square = plan.combine(Size::MUL, n, n);
  EXPECT_THAT(evaluate(square, int64_t{1} << 32),
              FailsWith(Code::InvalidArgument, "n * n overflows"));
}

TEST_F(SizesTest, PrintsOnlyTheBracketsThatMatter) {
  uint32_t less = plan.combine(Size::ADD, n, plan.constant(-1));
  uint32_t half = plan.combine(Size::FLOOR_DIV, less, plan.constant(2));
  uint32_t size = plan.combine(
      Size::MIN, plan.combine(Size::MUL, plan.constant(3), half), less);
  EXPECT_EQ(printSize(plan.manifest, size), "min(3 * ((n - 1) // 2), n - 1)");
  EXPECT_EQ(take(evaluate(size, 2)), 0);
  EXPECT_THAT(symbolsOf(plan.manifest, size), ElementsAre(0));
}

} // namespace
} // namespace raddle::test
