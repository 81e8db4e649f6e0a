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
  /// that has no rule of its own, as "max.dim" and "where.default" have.
  /// Others have their namespace.
  StringLiteral names;
  Results (*import)(Node &node, ModelBuilder &b);
  Aliasing aliasing = Aliasing::None;
};

/// The rule for a target such as "aten.add_.Tensor". `foo_` and `foo_copy` take
/// the rule of `foo`, with their own aliasing.
std::optional<Rule> findRule(StringRef target);

/// The same, for a node that takes or gives a complex tensor.
std::optional<Rule> findComplexRule(StringRef target);
/// Whether the operator treats the two parts of complex tensors each by itself.
bool isComponentwise(StringRef target);

// What the rules of several families share.

/// A copy of `self` in which `src` replaces what `view` would show.
template <Results (*view)(Node &, ModelBuilder &)>
Results importWriteToCopy(Node &node, ModelBuilder &b) {
  Tensor copy(node.tensor("self"));
  Value part = view(node, b).front();
  copy.view(part).write(b, b.broadcast(node.operand("src", node.resultType()),
                                       graph::shapeOf(part)));
  return copy.read(b);
}
Results importMatrixNorm(Node &node, ModelBuilder &b);
/// These read their strides, padding and the like from `node`.
Value convolve(Node &node, ModelBuilder &b, Value input, Value filter,
               bool transposes);
Value averageWindows(Node &node, ModelBuilder &b, Value input, size_t rank);

// One table for each family.
ArrayRef<Rule> activationRules();
ArrayRef<Rule> arrangementRules();
ArrayRef<Rule> backwardRules();
ArrayRef<Rule> complexRules();
ArrayRef<Rule> creationRules();
ArrayRef<Rule> elementwiseRules();
ArrayRef<Rule> indexingRules();
ArrayRef<Rule> linearAlgebraRules();
ArrayRef<Rule> lossRules();
ArrayRef<Rule> movementRules();
ArrayRef<Rule> normalizationRules();
ArrayRef<Rule> productRules();
ArrayRef<Rule> quantizationRules();
ArrayRef<Rule> randomRules();
ArrayRef<Rule> recurrentRules();
ArrayRef<Rule> reductionRules();
ArrayRef<Rule> selectionRules();
ArrayRef<Rule> sizeRules();
ArrayRef<Rule> sortingRules();
ArrayRef<Rule> specialRules();
ArrayRef<Rule> viewRules();
ArrayRef<Rule> windowRules();

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_RULES_H
