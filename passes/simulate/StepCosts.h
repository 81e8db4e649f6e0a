// Prices the parts of a step under one layout, before they are put in order.

#ifndef RADDLE_PASSES_SIMULATE_STEPCOSTS_H
#define RADDLE_PASSES_SIMULATE_STEPCOSTS_H

#include "passes/simulate/BlockCost.h"

#include <span>

namespace raddle::simulate {

/// What some segments ask of a rank. Times are for one microbatch.
struct Load {
  /// The backward pass includes its recomputation.
  double forwardSeconds = 0, backwardSeconds = 0;
  /// Parts of those two.
  double recomputeSeconds = 0, communicationSeconds = 0;
  double idealSeconds = 0;
  double keptBytes = 0, cacheBytes = 0;
  double trainedElements = 0, frozenBytes = 0;
  /// The part of `trainedElements` that is not replicated over `ep`.
  double expertElements = 0;
  /// Of those that train, the ones that another stage holds too.
  double tiedElements = 0;
  double layers = 0;
  /// The most that one of the segments needs.
  double transientBytes = 0;

  double seconds() const { return forwardSeconds + backwardSeconds; }
  void add(const Load &other, double times = 1);
};

/// What a stage does once in a step.
struct StepEnds {
  double copySeconds = 0, gatherSeconds = 0;
  /// What is left of the gradients' reduction after the last backward pass.
  double reduceSeconds = 0;
  double updateSeconds = 0;

  double total() const {
    return copySeconds + gatherSeconds + reduceSeconds + updateSeconds;
  }
};

/// The ranks that have one kind of device, and so one share of the batch.
class Lane {
public:
  /// `dataRanks` is the inverse of a rank's share along `dp`.
  Lane(const Job &job, const Profile &profile, const Layout &layout,
       const cluster::NodeType &nodes, double dataRanks);

  /// Takes other values of `zero`, `recompute` and `interleave`.
  void adopt(const Layout &variant);

  const cluster::Device &getDevice() const { return seat.nodes->device; }
  const Load &loadOf(int segment) const {
    return loads[profile->segments[segment]];
  }
  Load loadOf(const SharedWeight &weight) const;
  /// The whole model's.
  const Load &getTotal() const { return total; }

  /// Handing what `segment` makes to the next stage.
  double transferSeconds(int segment) const;
  /// Summing the gradients of a weight over the stages that hold it.
  double tieSeconds(const SharedWeight &weight) const;
  /// Agreeing on the loss and the gradient's norm.
  double commitSeconds() const;

  StepEnds endsOf(const Load &stage) const;
  Memory memoryOf(const Load &stage, double activationBytes) const;

private:
  Load price(const Block &block, const BlockCost &cost) const;
  /// What is left to wait for of `communication` seconds, which may run during
  /// `compute` seconds.
  double exposed(double communication, double compute) const;
  double gradientBytes() const;
  /// Into how many parts ZeRO cuts what it shards from `level` on.
  double shards(int64_t level) const {
    return layout.zero >= level ? double(layout.dp) : 1;
  }
  /// A rank's part of `elements`, of which `experts` have fewer replicas.
  double owned(int64_t level, double elements, double experts) const;
  /// A collective among the replicas of each of those.
  double replicaSeconds(Collective kind, double elements, double experts,
                        double elementBytes) const;

  const Job *job;
  const Profile *profile;
  Layout layout;
  Seat seat;
  /// The ranks that hold the same weights, those of a pipeline, and all.
  Group replicas, pipeline, everyone;
  Group expertReplicas;
  std::vector<BlockCost> costs;
  std::vector<double> copiesOfBlocks;
  std::vector<Load> loads;
  Load total;
};

class StepCosts {
public:
  StepCosts(const Job &job, const Profile &profile, const Layout &layout);

  /// Takes other values of `zero`, `recompute` and `interleave`.
  void adopt(const Layout &variant);

  const Job &job;
  const Profile &profile;
  const Layout &getLayout() const { return layout; }
  const std::vector<BatchShare> &getShares() const { return shares; }

  /// There are several if the stage has several kinds of device.
  std::span<const Lane> lanesOf(int64_t stage) const;
  /// The lane that sets the stage's pace.
  const Lane &slowestOf(int64_t stage) const;

  /// All the chunks of `stage`, when chunk `c` starts at the segment `cuts[c]`.
  Load loadOfStage(const Lane &lane, std::span<const int> cuts,
                   int64_t stage) const;
  /// The stage that runs `segment`.
  int64_t stageOf(std::span<const int> cuts, int segment) const;

private:
  void shareBatchBySpeed();

  Layout layout;
  /// One for each node type.
  std::vector<Lane> lanes;
  /// The first rank of each node type, and then the number of ranks.
  std::vector<int64_t> firstRanks;
  std::vector<BatchShare> shares;
};

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_STEPCOSTS_H
