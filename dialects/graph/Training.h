// What a model in training says about its loss, its state and its settings.
//
// The first result of `@main` is the loss, a scalar. The second is its weight:
// the `f64` count of what it is the mean of, or 1. Any others update buffers.

#ifndef RADDLE_DIALECTS_GRAPH_TRAINING_H
#define RADDLE_DIALECTS_GRAPH_TRAINING_H

#include "dialects/graph/Types.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::graph {

constexpr unsigned kLossResult = 0;
constexpr unsigned kLossWeightResult = 1;
/// On a result of `@main`: the name of the tensor whose next value it is.
constexpr StringLiteral kUpdatesAttr = "graph.updates";

/// On an argument that the runtime supplies: a `format::Port::Setting`, by its
/// name in lower case. Each random operation has a "random_key" of its own.
constexpr StringLiteral kSettingAttr = "graph.setting";

/// A parameter or a persistent buffer, whether or not the loss depends on it.
/// The `graph.weight` that has its first name, if there is one, is this tensor.
struct StateTensor {
  /// Several if it is tied.
  SmallVector<StringAttr, 1> names;
  TensorType type;
  /// Where it lies, as for `graph.weight`.
  StringAttr file;
  int64_t offsetBytes = 0;
  SmallVector<int64_t> strides;
  bool trains = false;
};

/// Whether `setStateTensors` was called on `op`, or on the module around it.
bool isTraining(Operation *op);
SmallVector<StateTensor> getStateTensors(ModuleOp module);
void setStateTensors(ModuleOp module, ArrayRef<StateTensor> tensors);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_TRAINING_H
