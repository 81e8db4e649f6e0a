// Sums each weight's gradient over microbatches, replicas and stages.

#ifndef RADDLE_PASSES_TRAIN_GRADIENTS_H
#define RADDLE_PASSES_TRAIN_GRADIENTS_H

#include "passes/train/Variables.h"

#include <set>

namespace raddle::train {

/// The sum of `term` over the microbatches so far, written to `total`. With
/// `isFirst`, the first microbatch drops what the last step left there.
Value accumulate(graph::Builder &b, plan::VariableOp total, Value term,
                 bool isFirst);

/// The way from the terms of one variable's gradient to the whole of it.
class GradientSum {
public:
  /// Replaces `terms`, which are in the order of their chunks, by accumulation
  /// and by the exchanges that can overlap the backward pass.
  GradientSum(ArrayRef<plan::GradientOp> terms, Variables &variables);

  /// The variable that the optimizer updates.
  plan::VariableOp master;
  /// Where the whole gradient is in the end.
  plan::VariableOp result;

  bool hasTermsOn(int64_t stage) const { return stages.contains(stage); }
  /// Builds the remaining exchanges within a stage that has terms.
  Value reduceOverReplicas(graph::Builder &b) const;
  /// Gives each of `holders` the sum over the stages. `own` is what this stage
  /// has, and null if that is nothing.
  Value reduceOverStages(graph::Builder &b, Value own, int64_t stage,
                         const std::set<int64_t> &holders) const;

private:
  /// One collective, into a smaller variable or in place.
  struct Exchange {
    StringRef axis;
    std::optional<ShardStep> shard;
    plan::VariableOp to;

    plan::CollectiveOp build(graph::Builder &b, Value input) const;
  };

  void replace(plan::GradientOp term, bool isFirst, bool isLast);

  /// With ZeRO-2, each term is scattered before it is accumulated.
  SmallVector<ShardStep, 1> earlyShards;
  plan::VariableOp accumulator;
  SmallVector<Exchange, 2> exchanges;
  std::set<int64_t> stages;
};

} // namespace raddle::train

#endif // RADDLE_PASSES_TRAIN_GRADIENTS_H
