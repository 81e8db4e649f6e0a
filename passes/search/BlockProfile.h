// Reads what a segment of a laid-out function costs, for the simulator.

#ifndef RADDLE_PASSES_SEARCH_BLOCKPROFILE_H
#define RADDLE_PASSES_SEARCH_BLOCKPROFILE_H

#include "passes/search/LayerMarks.h"
#include "passes/simulate/Profile.h"

namespace raddle {

/// A function whose layers are marked, with what is known of its values.
struct MarkedModel {
  /// `module` says which weights train, and what the sizes are.
  MarkedModel(func::FuncOp function, ModuleOp module);

  /// A weight, and the operand that is made from it.
  using WeightUses = llvm::MapVector<Operation *, Value>;
  /// The weights and constants that `segment` uses, each with its first use.
  WeightUses weightsOf(const Segment &segment) const;

  /// What a rank has of a weight: its elements if it trains, or else its bytes.
  simulate::SharedWeight measureWeight(Operation *weight, Value use) const;
  /// How many experts `use` is the matrices of, or 0.
  int64_t countExperts(Value use) const;

  ModuleOp module;
  Roles roles;
  SmallVector<Segment> segments;
  /// The values that have a gradient.
  DenseSet<Value> active;
};

/// Leaves out the weights, for which it takes more than one segment to tell
/// whether they are shared.
simulate::Block profileBlock(const MarkedModel &model, size_t segment);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_BLOCKPROFILE_H
