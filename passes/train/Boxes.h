// Finds the parts of a weight that one rank's program reads.

#ifndef RADDLE_PASSES_TRAIN_BOXES_H
#define RADDLE_PASSES_TRAIN_BOXES_H

#include "dialects/graph/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::train {

struct Box {
  /// A weight, or a slice of one.
  Value tensor;
  Shape start;
};

/// Moves the slices of weights before their transposes and casts, and merges
/// equal ones.
void sliceWeightsFirst(func::FuncOp function);

/// The smallest boxes through which `weight` is read, such that those of all
/// the ranks hold each of its elements, and two are either equal or disjoint.
SmallVector<Box> findBoxes(graph::WeightOp weight);

} // namespace raddle::train

#endif // RADDLE_PASSES_TRAIN_BOXES_H
