// Holds the algebra of sizes to plain arithmetic, on random expressions.

#include "dialects/graph/Size.h"

#include "mlir/AsmParser/AsmParser.h"

#include <gtest/gtest.h>

#include <random>

namespace raddle::graph {
namespace {

constexpr int kExpressions = 1500;
constexpr int kPoints = 24;

/// A size, and what plain arithmetic makes of it at each point.
struct Sample {
  Size size;
  std::array<int64_t, kPoints> values;
};

class SizeTest : public testing::Test {
protected:
  SizeTest() {
    context.loadDialect<GraphDialect>();
    // Two free symbols, and indices below a symbol and below a constant.
    Sample a = addSymbol(symbolSize(&context, "a"),
                         [&](int) { return 1 + below(40); });
    addSymbol(symbolSize(&context, "b"), [&](int) { return below(5); });
    addSymbol(indexSize("i", a.size),
              [&](int point) { return below(a.values[point]); });
    addSymbol(indexSize("j", constantSize(&context, 4)),
              [&](int) { return below(4); });
  }

  int64_t below(int64_t limit) {
    return static_cast<int64_t>(random() % limit);
  }

  static Sample tabulate(Size size, function_ref<int64_t(int)> valueAt) {
    Sample sample{size};
    for (int point = 0; point < kPoints; ++point)
      sample.values[point] = valueAt(point);
    return sample;
  }

  Sample addSymbol(Size symbol, function_ref<int64_t(int)> valueAt) {
    return symbols.emplace_back(tabulate(symbol, valueAt));
  }

  Sample constant(int64_t value) {
    return tabulate(constantSize(&context, value), [&](int) { return value; });
  }

  Sample divisor() {
    Sample factor = constant(1 + below(8));
    if (below(2) == 0)
      return factor;
    int64_t offset = below(2);
    return tabulate(factor.size * symbols[0].size + offset, [&](int point) {
      return factor.values[point] * symbols[0].values[point] + offset;
    });
  }

  Sample expression(int depth) {
    if (depth == 0)
      return below(3) == 0 ? constant(below(12) - 3) : symbols[below(4)];
    Sample x = expression(depth - 1);
    int64_t choice = below(7);
    Sample y =
        choice >= 5 ? divisor() : expression(static_cast<int>(below(depth)));
    auto combine = [&](Size size, auto operation) {
      return tabulate(size, [&](int point) {
        return operation(x.values[point], y.values[point]);
      });
    };
    switch (choice) {
    case 0:
      return combine(x.size + y.size, std::plus());
    case 1:
      return combine(x.size - y.size, std::minus());
    case 2:
      return combine(x.size * y.size, std::multiplies());
    case 3:
      return combine(minOf(x.size, y.size), std::ranges::min);
    case 4:
      return combine(maxOf(x.size, y.size), std::ranges::max);
    case 5:
      return combine(floorDiv(x.size, y.size),
                     llvm::divideFloorSigned<int64_t, int64_t>);
    default:
      return combine(mod(x.size, y.size), llvm::mod<int64_t, int64_t>);
    }
  }

  int64_t evaluateAt(Size size, int point) {
    return evaluate(size, [&](Size symbol) {
      return std::ranges::find(symbols, symbol, &Sample::size)->values[point];
    });
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::mt19937_64 random{1};
  std::vector<Sample> symbols;
};

TEST_F(SizeTest, NormalFormKeepsTheValue) {
  for (int trial = 0; trial < kExpressions; ++trial) {
    Sample sample = expression(4);
    for (int point = 0; point < kPoints; ++point)
      ASSERT_EQ(evaluateAt(sample.size, point), sample.values[point])
          << sample.size.str();
  }
}

TEST_F(SizeTest, WhatIsProvenHolds) {
  int proven = 0;
  for (int trial = 0; trial < kExpressions; ++trial) {
    Sample sample = expression(3);
    if (!provablyNonNegative(sample.size))
      continue;
    ++proven;
    ASSERT_GE(std::ranges::min(sample.values), 0) << sample.size.str();
  }
  EXPECT_GT(proven, kExpressions / 4);
}

TEST_F(SizeTest, PrintedSizesReadBackUnchanged) {
  for (int trial = 0; trial < kExpressions; ++trial) {
    Size size = expression(3).size;
    ASSERT_EQ(parseAttribute("#graph.size<" + size.str() + ">", &context), size)
        << size.str();
  }
}

} // namespace
} // namespace raddle::graph
