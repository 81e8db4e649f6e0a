// Tests a plan's table of sizes.

#include "runtime/format/Sizes.h"
#include "test/unit/runtime/TestPlan.h"

namespace raddle::test {
namespace {
using namespace format;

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
