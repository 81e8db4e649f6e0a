// Checks the solver's conclusions against brute force, on random constraints.

#include "frontend/common/ShapeSolver.h"

#include <gtest/gtest.h>

#include <random>

using namespace raddle::graph;

namespace raddle::frontend {
namespace {

class ShapeSolverTest : public testing::Test {
protected:
  ShapeSolverTest() { context.loadDialect<GraphDialect>(); }

  int64_t draw(int64_t count) { return random() % count; }

  Size randomSize(ArrayRef<Size> symbols, int depth) {
    if (depth == 0)
      return draw(3) ? symbols[draw(2)] : constantSize(&context, draw(5));
    Size lhs = randomSize(symbols, depth - 1);
    Size rhs = randomSize(symbols, draw(depth));
    switch (draw(7)) {
    case 0:
      return lhs + rhs;
    case 1:
      return lhs - rhs;
    case 2:
      return lhs * (2 + draw(2));
    case 3:
      return floorDiv(lhs, 2 + draw(2));
    case 4:
      return minOf(lhs, rhs);
    case 5:
      return maxOf(lhs, rhs);
    default:
      return lhs;
    }
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  ImplicitLocOpBuilder builder{UnknownLoc::get(&context), &context};
  std::mt19937 random;
};

TEST_F(ShapeSolverTest, WhatPassesTheGuardsSatisfiesTheConstraints) {
  int checkedPoints = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    ShapeSymbols symbols(&context);
    ShapeSolver solver(builder, symbols);
    Shape inputs{symbols.lookUp("s", 1), symbols.lookUp("t", 1)};
    auto next = [&] { return randomSize(inputs, 2); };
    Size bound = next(), lhs = next(), rhs = next(), last = next(),
         probe = next();
    std::optional<bool> isProbeNonNegative;
    try {
      solver.requireNonNegative(bound);
      solver.requireEqual(lhs, rhs);
      EXPECT_EQ(solver.resolve(lhs).str(), solver.resolve(rhs).str())
          << formatShape({bound, lhs, rhs});
      solver.requireNonNegative(last);
      isProbeNonNegative = solver.decideNonNegative(probe);
    } catch (const BuildError &) {
      continue;
    }
    SCOPED_TRACE(formatShape({bound, lhs, rhs, last, probe}));
    Size resolvedProbe = solver.resolve(probe);
    Shape shape{solver.resolve(inputs[0]), solver.resolve(inputs[1])};
    auto remaining = symbolsOf(shape[0]);
    remaining.insert_range(symbolsOf(shape[1]));

    for (int64_t point = 0; point < 100; ++point) {
      auto solved = [&](Size size) {
        return evaluate(size, [&](Size symbol) {
          return symbol == remaining.front() ? point % 10 : point / 10;
        });
      };
      auto original = [&](Size size) {
        return evaluate(size, [&](Size symbol) {
          return solved(shape[symbol == inputs[1]]);
        });
      };
      if (llvm::any_of(solver.getGuards(), [&](const ShapeGuard &guard) {
            return solved(guard.nonNegative) < 0;
          }))
        continue;
      ++checkedPoints;
      ASSERT_GE(original(bound), 0);
      ASSERT_GE(original(last), 0);
      ASSERT_EQ(original(lhs), original(rhs));
      ASSERT_EQ(original(probe), solved(resolvedProbe));
      if (isProbeNonNegative)
        ASSERT_EQ(*isProbeNonNegative, original(probe) >= 0);
    }
  }
  EXPECT_GT(checkedPoints, 20000);
}

TEST_F(ShapeSolverTest, CacheMayStayEmptyWhereTheTokensAreEnough) {
  ShapeSymbols symbols(&context);
  ShapeSolver solver(builder, symbols);
  Size tokens = symbols.lookUp("tokens", 1),
       cached = symbols.lookUp("cached", 1);

  EXPECT_TRUE(solver.resolve(minOf(tokens + cached, 1)).is(1));

  ASSERT_EQ(solver.getGuards().size(), 1u);
  EXPECT_EQ(solver.getGuards().front().nonNegative, tokens - 1);
}

} // namespace
} // namespace raddle::frontend
