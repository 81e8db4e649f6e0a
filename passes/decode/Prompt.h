// What a language model's graph says about its prompt, and how it is refused.

#ifndef RADDLE_PASSES_DECODE_PROMPT_H
#define RADDLE_PASSES_DECODE_PROMPT_H

#include "dialects/graph/Builder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::decode {
using namespace graph;

/// Thrown at the part of a model that keeps it from generating.
class Refusal : public BuildError {
public:
  Refusal(Location location, const Twine &cause)
      : BuildError(cause), location(location) {}

  Location location;
};

/// Calls `rewrite` on `@main`, and reports what it throws.
LogicalResult rewriteMain(ModuleOp module,
                          function_ref<void(func::FuncOp)> rewrite);

/// `tokens` and all that is computed from them.
DenseSet<Value> findDependents(Value tokens);

/// The one input of a model whose prompt is bound.
class Prompt {
public:
  explicit Prompt(func::FuncOp main);

  bool reaches(Value tensor) const { return dependents.contains(tensor); }

  Value tokens;
  /// Each is a symbol or a constant.
  Size batch, length;
  /// A length that the model's guards and tables allow, and beyond which they
  /// fail; 0 if there is none.
  int64_t maxPositions = 0;

private:
  DenseSet<Value> dependents;
};

/// The proofs take a model with no limit of its own to have this one.
constexpr int64_t kMostPositions = int64_t(1) << 28;

} // namespace raddle::decode

#endif // RADDLE_PASSES_DECODE_PROMPT_H
