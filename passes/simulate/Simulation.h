// What the planner is asked and what it answers, as plain data.

#ifndef RADDLE_PASSES_SIMULATE_SIMULATION_H
#define RADDLE_PASSES_SIMULATE_SIMULATION_H

#include "passes/stage/CallOrder.h"
#include "runtime/cluster/Cluster.h"

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace raddle::simulate {

enum Recompute : int64_t {
  kRecomputeNone,
  kRecomputeSelective,
  kRecomputeFull
};

/// The keys of `--parallel`.
struct Layout {
  int64_t dp = 1, tp = 1, pp = 1, cp = 1, ep = 1;
  int64_t sp = 0, zero = 0;
  int64_t microbatches = 1, interleave = 1;
  int64_t recompute = kRecomputeNone;

  int64_t chunks() const { return pp * interleave; }
  stage::PipelineShape pipeline() const {
    return {pp, interleave, microbatches};
  }
  auto operator<=>(const Layout &) const = default;
};

/// By default, the least time at the highest clocks.
struct Goal {
  bool savesEnergy = false;
  /// How much longer than the least a step may then take, as a share.
  double maxSlowdown = 0.05;
  /// For all the devices, as the mean over a step.
  double capWatts = INFINITY;

  bool involvesClocks() const { return savesEnergy || capWatts < INFINITY; }
};

struct Job {
  cluster::Cluster cluster;
  bool trains = false;
  /// The `f32` numbers that the optimizer keeps for each parameter.
  int optimizerMoments = 0;
  /// Of the copy of a parameter that the model computes with.
  double workingBytes = 4;
  /// The layers multiply by their weights in 8-bit floats.
  bool usesFp8 = false;
  /// The rows of the global batch.
  int64_t batch = 1;
  Goal goal;
};

/// Neighbouring data-parallel ranks, which take `rows` each of a microbatch.
struct BatchShare {
  int64_t ranks, rows;
};

/// The peak bytes of one device, by kind.
struct Memory {
  /// Masters, working copies and frozen weights.
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  /// What is kept for backward passes.
  double activations = 0;
  /// The keys and values of the sequences being generated.
  double cache = 0;
  /// Short-lived tensors, gathered weights, and the driver's own.
  double workspace = 0;
  /// Of the weights and the optimizer's bytes, what a save holds.
  double state = 0;

  double total() const {
    return weights + gradients + optimizer + activations + cache + workspace;
  }
};

/// Where one device's seconds go. They add up to a step.
struct Breakdown {
  double compute = 0;
  double recompute = 0;
  /// What computing does not hide.
  double communication = 0;
  /// Making working copies, and updating the state.
  double optimizer = 0;
  /// Waiting for other stages.
  double bubble = 0;
};

/// A stretch of one stage's time.
struct Span {
  enum Kind : uint8_t { Prepare, Forward, Backward, Reduce, Update };
  Kind kind;
  /// Of a forward or a backward pass. Chunk `c` runs on stage `c % pp`.
  int64_t chunk = 0, microbatch = 0;
  double startSeconds = 0, endSeconds = 0;
};

struct Stage {
  /// The kind of device that has the least memory to spare.
  std::string device;
  double capacityBytes = 0;
  Memory memory;
  /// How many of the model's layers it runs.
  int layers = 0;
  /// A share of the highest.
  double clock = 1;
  Breakdown seconds;
  /// In order. Only the chosen layout has one.
  std::vector<Span> timeline;

  double excessBytes() const { return memory.total() - capacityBytes; }
};

struct Simulation {
  Layout layout;
  /// The first segment of each chunk, and then the number of segments.
  std::vector<int> cuts;
  /// Empty if all ranks take the same.
  std::vector<BatchShare> shares;

  double stepSeconds = 0;
  /// Of all the devices; 0 unless the power of each is known.
  double stepJoules = 0;
  /// The model's own arithmetic, as a share of the devices' peak. Recomputation
  /// and masked scores do not count.
  double utilisation = 0;
  /// The mean over the stages.
  Breakdown seconds;
  std::vector<Stage> stages;

  double meanWatts() const {
    return stepSeconds > 0 ? stepJoules / stepSeconds : 0;
  }
  /// The stage with the least memory to spare.
  const Stage &fullestStage() const;
  bool fits() const { return fullestStage().excessBytes() <= 0; }
};

struct RunnerUp {
  Simulation simulation;
  /// Why it lost, such as "4.1% slower: 0.31 s more in the pipeline's bubble".
  std::string reason;
};

/// The best layout for the same batch on another number of devices.
struct ScalingPoint {
  int64_t devices = 0;
  Layout layout;
  double stepSeconds = 0;
  /// Throughput for each device, against that of the first point.
  double efficiency = 1;
};

struct EnergyPoint {
  Layout layout;
  double stepSeconds = 0, stepJoules = 0;
};

struct Choice {
  Simulation best;
  std::vector<RunnerUp> runnersUp;
  /// The layouts that were priced, and those of them that were simulated.
  int64_t candidates = 0, simulated = 0;
  /// From the fewest devices that hold the model. Empty unless it is asked for.
  std::vector<ScalingPoint> scaling;
  /// Ever slower, and each with less energy. Empty unless it is asked for.
  std::vector<EnergyPoint> frontier;
};

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_SIMULATION_H
