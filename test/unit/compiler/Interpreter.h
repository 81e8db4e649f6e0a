// A slow and plain evaluator of graph operations, for tests to compare with.

#ifndef RADDLE_TEST_UNIT_COMPILER_INTERPRETER_H
#define RADDLE_TEST_UNIT_COMPILER_INTERPRETER_H

#include "dialects/graph/Types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>
#include <string>
#include <vector>

namespace raddle::test {

/// Row-major. Every element type is held in doubles, and floats never round.
using Elements = std::vector<double>;

/// The value of every symbol that is not a rank's coordinate.
constexpr int64_t kSymbolValue = 5;

/// Tensors by the name of their variable.
using Variables = std::map<std::string, Elements>;

struct RankResult {
  /// The operand of `plan.loss`, which may have any shape.
  Elements loss;
  Variables gradients;
};

/// Runs `function`, which has no arguments and no composites, on the `ranks` of
/// one mesh axis. Throws if it reads out of bounds.
std::vector<RankResult>
interpret(func::FuncOp function, const Variables &variables, int64_t ranks = 1);

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_COMPILER_INTERPRETER_H
