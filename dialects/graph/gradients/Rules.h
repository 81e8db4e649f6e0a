// Attaches gradient rules, which are plain functions, to operations.

#ifndef RADDLE_DIALECTS_GRAPH_GRADIENTS_RULES_H
#define RADDLE_DIALECTS_GRAPH_GRADIENTS_RULES_H

#include "dialects/graph/gradients/Adjoints.h"

#include "dialects/graph/gradients/Interface.h.inc"

namespace raddle::graph {

template <typename Op>
using GradientRule = void (*)(Op op, Value gradient, Adjoints &adjoints);

template <typename Op, GradientRule<Op> rule>
struct GradientModel
    : GradientOpInterface::ExternalModel<GradientModel<Op, rule>, Op> {
  void pullBack(Operation *op, Value gradient, Adjoints &adjoints) const {
    rule(cast<Op>(op), gradient, adjoints);
  }
};

template <typename Op, GradientRule<Op> rule>
void attachGradient(MLIRContext &context) {
  Op::template attachInterface<GradientModel<Op, rule>>(context);
}

void attachCompositeGradients(MLIRContext &context);
void attachElementwiseGradients(MLIRContext &context);
void attachForeignGradients(MLIRContext &context);
void attachIndexingGradients(MLIRContext &context);
void attachReductionGradients(MLIRContext &context);
void attachViewGradients(MLIRContext &context);

inline Value zeroUnless(Builder &b, Value condition, Value tensor) {
  return b.select(condition, tensor, b.splatLike(tensor, 0));
}

inline Value reverse(Builder &b, Value tensor, int64_t dim) {
  Size extent = typeOf(tensor).getDim(dim);
  return extent.is(1) ? tensor : b.slice(tensor, dim, extent - 1, extent, -1);
}

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_GRADIENTS_RULES_H
