// The tables that say how each ATen operator is imported.

#ifndef RADDLE_FRONTEND_TORCH_RULES_H
#define RADDLE_FRONTEND_TORCH_RULES_H

#include "frontend/torch/Node.h"

namespace raddle::frontend::pt2 {

/// One value for each of a node's results; null for one that cannot be
/// imported, which is an error only if it is used. A size is a `graph.size`.
struct Results : SmallVector<Value, 3> {
  using SmallVector::SmallVector;
  Results(Value value) : SmallVector{value} {}
};

/// How an operator's results share storage with its first argument.
enum class Aliasing : uint8_t {
  None,
  View,
  /// A view where the strides allow it, and otherwise a copy.
  ViewIfPossible,
  /// The argument itself if the rule returns that, and otherwise a new tensor.
  ViewIfSame,
  /// The result overwrites the argument, and is that argument.
  InPlace,
};

struct Rule {
  /// Operators of `aten`, separated by spaces. "max" stands for each overload
  /// that has no rule of its own, as "max.dim" has. Others have their
  /// namespace.
  StringLiteral names;
  Results (*import)(Node &node, ModelBuilder &b);
  Aliasing aliasing = Aliasing::None;
};

/// The rule for a target such as "aten.add_.Tensor". `foo_` and `foo_copy` take
/// the rule of `foo`, with their own aliasing.
std::optional<Rule> findRule(StringRef target);

// One table for each family.
ArrayRef<Rule> activationRules();
ArrayRef<Rule> creationRules();
ArrayRef<Rule> elementwiseRules();
ArrayRef<Rule> indexingRules();
ArrayRef<Rule> lossRules();
ArrayRef<Rule> movementRules();
ArrayRef<Rule> normalizationRules();
ArrayRef<Rule> productRules();
ArrayRef<Rule> randomRules();
ArrayRef<Rule> reductionRules();
ArrayRef<Rule> sizeRules();
ArrayRef<Rule> sortingRules();
ArrayRef<Rule> viewRules();
ArrayRef<Rule> windowRules();

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_RULES_H
