// Small programs that between them use every graph operation.

#ifndef RADDLE_TEST_UNIT_COMPILER_OPCASES_H
#define RADDLE_TEST_UNIT_COMPILER_OPCASES_H

#include "dialects/graph/Builder.h"
#include "test/unit/compiler/Interpreter.h"

#include <random>

namespace raddle::test {

/// Builds the body of a module's one function, and its variables.
class CaseBuilder : public graph::Builder {
public:
  /// In a shape, the symbol `s`.
  static constexpr int64_t kSymbol = -1;

  CaseBuilder(func::FuncOp function, Type real)
      : Builder(function.getLoc(), function.front().getTerminator()),
        real(real), function(function) {}

  Shape shape(ArrayRef<int64_t> extents);
  /// A variable that trains, with random values from `low` to 2.
  Value input(ArrayRef<int64_t> extents, double low = -2);
  /// A variable that trains, with these values.
  Value exactly(ArrayRef<int64_t> extents, Elements values);
  /// A variable that does not train, with random integers in [low, high).
  Value integers(ArrayRef<int64_t> extents, int64_t low, int64_t high);
  Value booleans(ArrayRef<int64_t> extents);

  Type real;
  Variables variables;

private:
  Elements draw(ArrayRef<int64_t> extents, double low, double high);
  Value declare(ArrayRef<int64_t> extents, Type type, Elements values);

  func::FuncOp function;
  std::mt19937 generator;
};

struct OpCase {
  std::string name;
  /// The operation under test is the one that defines the result.
  std::function<Value(CaseBuilder &)> build;
};

std::vector<OpCase> opCases();

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_COMPILER_OPCASES_H
