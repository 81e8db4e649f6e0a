// The ways to run an operation along one axis, and which of them it demands.

#ifndef RADDLE_PASSES_SEARCH_WAYS_H
#define RADDLE_PASSES_SEARCH_WAYS_H

#include "passes/search/LayoutGraph.h"

namespace raddle {

/// What a way of running an operation divides among the ranks.
enum class Divides : uint8_t {
  Nothing,
  Batch,
  Sequence,
  /// A dimension that the model's matrices of weights have.
  Features,
  /// Such a dimension, in which the inputs are looked up.
  Vocabulary,
};

struct Axis {
  StringAttr name;
  int64_t ranks;
  /// What the axis is there to split, even where that is slower: the batch, the
  /// sequence, or the features and with them the vocabulary.
  Divides purpose;
  /// With `Features`: what lies between the products splits the sequence.
  bool alsoSplitsSequence = false;
  bool hasEqualShares = true;
};

struct Way {
  dist::OpLayout layout;
  Divides divides = Divides::Nothing;
  /// For leaving whole what the axis is there to split.
  int64_t penalty = 0;
};

/// On a contraction: its weights are split only if that is faster.
constexpr StringLiteral kMayReplicateAttr = "dist.may_replicate";

/// The first way is to replicate.
SmallVector<Way> listWays(const Axis &axis, const LayoutGraph &model,
                          unsigned node, const Roles &roles, bool isTraining);

/// Whether `way` splits a matrix of weights that `op` multiplies by.
bool splitsWeights(Operation *op, const Way &way, const Roles &roles);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_WAYS_H
