// Declares variables, and moves tensors between a weight and its ZeRO shards.

#ifndef RADDLE_PASSES_TRAIN_VARIABLES_H
#define RADDLE_PASSES_TRAIN_VARIABLES_H

#include "dialects/graph/Builder.h"
#include "dialects/plan/Routines.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::train {

/// On a working copy or a pending update: the variable of kind `tensor` that it
/// stands for.
constexpr StringLiteral kMasterAttr = "plan.master";
/// The variable in which the last chunk leaves the weight of the loss.
constexpr StringLiteral kLossWeightVariable = "loss_weight";

/// A box of a state tensor, as one rank holds it.
struct Place {
  static Place of(plan::VariableOp variable);

  int64_t tensor = 0;
  Shape start, shape;
  SmallVector<StringRef> replicaAxes;
};

/// One of the splits by which ZeRO deals out what the ranks would all hold.
struct ShardStep {
  StringRef axis;
  int64_t dim;
  Size partExtent;
  Place whole, part;
};

/// The splits of `place` over its data-parallel replicas, the outer first.
SmallVector<ShardStep, 1> shardOverReplicas(const Place &place,
                                            ModuleOp module);
/// The whole, from each rank's part.
Value gather(graph::Builder &b, Value part, ArrayRef<ShardStep> steps);
/// This rank's part of the sum of all the ranks' wholes.
plan::CollectiveOp scatterSum(graph::Builder &b, Value whole,
                              const ShardStep &step);
plan::CollectiveOp sumOver(graph::Builder &b, Value tensor, StringRef axis);

/// The mesh's axes that have devices, the outer first.
SmallVector<StringRef> deviceAxes(ModuleOp module);
/// The level of ZeRO that the search chose.
int64_t zeroLevel(ModuleOp module);

class Variables {
public:
  explicit Variables(ModuleOp module);

  plan::VariableOp add(const Twine &name, plan::VariableKind kind,
                       const Place &place, Type elementType);
  plan::VariableOp addTemporary(const Twine &name, graph::TensorType type);
  plan::VariableOp operator[](StringRef name) const {
    return symbols.lookup<plan::VariableOp>(name);
  }
  /// Null unless `variable` stands for another.
  plan::VariableOp masterOf(plan::VariableOp variable) const;

private:
  SymbolTable symbols;
  OpBuilder b;
};

Value read(graph::Builder &b, plan::VariableOp variable);
plan::WriteOp write(graph::Builder &b, plan::VariableOp variable, Value value);

} // namespace raddle::train

#endif // RADDLE_PASSES_TRAIN_VARIABLES_H
