// The gradients of a block's values, while its operations are walked backwards.

#ifndef RADDLE_DIALECTS_GRAPH_GRADIENTS_ADJOINTS_H
#define RADDLE_DIALECTS_GRAPH_GRADIENTS_ADJOINTS_H

#include "dialects/graph/gradients/GradientSum.h"

namespace raddle::graph {

/// Gives the graph dialect's operations their gradient rules.
void registerGradients(DialectRegistry &registry);

/// Adds to `active` the results of `op` that vary smoothly with one of them.
void spreadActivity(Operation *op, DenseSet<Value> &active);

/// A gradient has the type of its tensor. Methods throw `BuildError`.
class Adjoints {
public:
  /// Only the `active` values have gradients.
  Adjoints(Builder &b, DenseSet<Value> active)
      : b(b), active(std::move(active)) {}

  bool wants(Value tensor) const { return active.contains(tensor); }
  /// Sends the terms of `tensor` to `owner`, which has the same value.
  void share(Value tensor, Value owner) { owners[tensor] = owner; }

  /// Builds a term and adds it, if the gradient of `tensor` is wanted. The term
  /// may have any float type.
  void add(Value tensor, function_ref<Value()> buildTerm);
  void add(Value tensor, GradientSum::Slab term);
  void add(Value tensor, GradientSum::Scattered term);
  /// Sums the terms of `tensor` and forgets them. Null if there are none.
  Value take(Value tensor);

  /// Passes the gradient of the result of `op`, if it has one, to its operands.
  void pullBack(Operation *op);
  /// The default rule. It computes again what it needs of the decomposition, so
  /// that the forward pass keeps the composite whole.
  void pullBackDecomposition(CompositeOpInterface op, Value gradient);

  Builder &b;

private:
  Value ownerOf(Value tensor) const { return owners.lookup_or(tensor, tensor); }

  DenseSet<Value> active;
  DenseMap<Value, Value> owners;
  DenseMap<Value, GradientSum> sums;
};

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_GRADIENTS_ADJOINTS_H
