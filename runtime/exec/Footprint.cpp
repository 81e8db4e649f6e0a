// Counts each stage's steps, and measures the memory of some of its ranks.

#include "runtime/exec/Footprint.h"

#include "runtime/exec/ArenaLayout.h"
#include "runtime/format/Sizes.h"
#include "runtime/format/VariableBox.h"
#include "runtime/format/WeightRecipe.h"

#include <algorithm>

namespace raddle::runtime {

using namespace format;

static void raiseTo(uint64_t &most, uint64_t value) {
  most = std::max(most, value);
}

/// Adds what `times` runs of `steps` do, leaving out their calls.
static void countSteps(const List<Step> &steps, uint64_t times,
                       uint64_t timesAsLast, Footprint &counts) {
  for (const Step &step : steps) {
    const Collective &collective = step.collective();
    if (step.has_launch() || step.has_invocation())
      counts.launches += times;
    else if (step.has_send())
      counts.sends += times;
    else if (step.has_collective() && !collective.is_over_microbatches())
      counts.collectives += collective.is_last_only() ? timesAsLast : times;
    else if (uint64_t iterations = step.repeat().iterations_size())
      countSteps(step.repeat().body(), times * iterations,
                 timesAsLast * iterations, counts);
  }
}

static Footprint countSteps(const Manifest &manifest, const Program &program) {
  uint32_t last = microbatchCount(manifest) - 1;
  Footprint counts;
  countSteps(program.steps(), 1, last == 0, counts);
  // How often a block runs is for the data to say, so each counts once.
  for (const Block &block : program.blocks())
    countSteps(block.steps(), 1, 1, counts);
  for (const Step &step : program.steps()) {
    if (!step.has_call())
      continue;
    const Call &call = step.call();
    const Routine &routine = program.routines(static_cast<int>(call.routine()));
    countSteps(call.resumes() ? routine.resumed_steps() : routine.steps(), 1,
               call.microbatch() == last, counts);
  }
  return counts;
}

/// The parameters among `used`. A shared blob counts once.
static uint64_t weightBytesOn(const Manifest &manifest, int rank,
                              std::span<const uint32_t> used) {
  std::set<uint32_t> blobs;
  uint64_t bytes = 0;
  for (uint32_t index : used) {
    const Weight &weight = manifest.weights(static_cast<int>(index));
    if (!weight.recipes().empty()) {
      const WeightRecipe &recipe = partOf(weight.recipes(), rank);
      bytes += denseSizeBytes(recipe.type(), statedShape(recipe)).value_or(0);
    } else if (uint32_t blob = partOf(weight.blobs(), rank);
               weight.is_parameter() && blobs.insert(blob).second) {
      bytes += manifest.blobs(static_cast<int>(blob)).size_bytes();
    }
  }
  return bytes;
}

static Result<Footprint> measureVariables(const Manifest &manifest, int rank) {
  RADDLE_ASSIGN(std::vector<VariableBox> boxes, boxesOf(manifest, rank));
  Footprint held;
  for (auto box = boxes.begin();
       const Variable &variable : programOf(manifest, rank).variables()) {
    uint64_t sizeBytes = box++->sizeBytes;
    if (variable.kind() == Variable::TENSOR ||
        variable.kind() == Variable::WORKING_COPY)
      held.weightBytes += sizeBytes;
    else if (variable.kind() == Variable::GRADIENT)
      held.gradientBytes += sizeBytes;
    else if (isState(variable))
      held.optimizerBytes += sizeBytes;
  }
  return held;
}

/// Even shares are largest at coordinate 0, but a mixed cluster's need not be.
/// So these are the stage's first rank, and the middle and the last along each
/// axis from it.
static std::set<int> ranksToMeasure(const Manifest &manifest, int stage) {
  int first = stage * ranksPerStage(manifest);
  std::set<int> ranks = {first};
  int stride = 1;
  for (int axis = manifest.mesh_size() - 1; stride < ranksPerStage(manifest);
       --axis) {
    auto extent = static_cast<int>(manifest.mesh(axis).extent());
    ranks.insert({first + extent / 2 * stride, first + (extent - 1) * stride});
    stride *= extent;
  }
  return ranks;
}

static bool hasFixedArena(const Manifest &manifest) {
  std::vector<Dependence> dependences = dependencesOf(manifest);
  auto areFixed = [&](const List<Allocation> &allocations) {
    return std::ranges::none_of(allocations, [&](const Allocation &each) {
      return dependences[each.size_bytes()].onInputs;
    });
  };
  return std::ranges::all_of(manifest.programs(), [&](const Program &program) {
    return areFixed(program.allocations()) &&
           std::ranges::all_of(program.routines(), [&](const Routine &routine) {
             return areFixed(routine.allocations()) && areFixed(routine.kept());
           });
  });
}

Result<Footprint> busiestFootprint(const Manifest &manifest) {
  Footprint most;
  if (hasFixedArena(manifest))
    most.activationBytes = most.arenaBytes = 0;
  for (int stage = 0; stage < manifest.programs_size(); ++stage) {
    const Program &program = manifest.programs(stage);
    Footprint counts = countSteps(manifest, program);
    raiseTo(most.launches, counts.launches);
    raiseTo(most.collectives, counts.collectives);
    raiseTo(most.sends, counts.sends);

    std::vector<uint32_t> used = weightsUsedBy(program);
    ArenaLayout layout(program);
    for (int rank : ranksToMeasure(manifest, stage)) {
      RADDLE_ASSIGN(Footprint held, measureVariables(manifest, rank));
      raiseTo(most.weightBytes,
              held.weightBytes + weightBytesOn(manifest, rank, used));
      raiseTo(most.optimizerBytes, held.optimizerBytes);
      raiseTo(most.gradientBytes, held.gradientBytes);
      RADDLE_ASSIGN(uint64_t pageBytes, cachePageBytesOf(manifest, rank));
      raiseTo(most.cachePageBytes, pageBytes);
      if (!most.arenaBytes)
        continue;
      Binding binding(manifest, rank);
      RADDLE_TRY(binding.bindCoordinates());
      RADDLE_TRY(layout.fit(binding));
      raiseTo(*most.activationBytes, layout.keptBytes());
      raiseTo(*most.arenaBytes, layout.sizeBytes());
    }
  }
  return most;
}

} // namespace raddle::runtime
