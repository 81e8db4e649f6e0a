// The rules by which a weight follows its gradient, as PyTorch defines them.

#ifndef RADDLE_PASSES_TRAIN_OPTIMIZERS_H
#define RADDLE_PASSES_TRAIN_OPTIMIZERS_H

#include "dialects/graph/Builder.h"

#include <functional>

namespace raddle::train {

/// On the module: the name of its optimizer.
constexpr StringLiteral kOptimizerAttr = "plan.optimizer";

struct Optimizer {
  /// Replaces a weight and then each of its moments by its next value.
  using Rule =
      std::function<void(MutableArrayRef<Value> state, Value gradient)>;

  StringLiteral name;
  unsigned momentCount;
  /// Builds what all the weights of one element type share. The rule builds
  /// with `b` too. `gradientNorm` is an `f64`, by which the rule clips.
  Rule (*start)(graph::Builder &b, Type elementType, Value gradientNorm);
};

/// Null for an unknown name.
const Optimizer *findOptimizer(StringRef name);

} // namespace raddle::train

#endif // RADDLE_PASSES_TRAIN_OPTIMIZERS_H
