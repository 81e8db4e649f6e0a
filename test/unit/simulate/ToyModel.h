// A stack of two-matrix layers, as the simulator sees it.

#ifndef RADDLE_TEST_UNIT_SIMULATE_TOYMODEL_H
#define RADDLE_TEST_UNIT_SIMULATE_TOYMODEL_H

#include "passes/simulate/Simulator.h"
#include "passes/simulate/StageCuts.h"

namespace raddle::simulate {

struct ToyModel {
  int layers = 8;
  double batch = 32, length = 1024, width = 4096;

  double parametersPerLayer() const { return 8 * width * width; }
  /// Of what one layer hands to the next.
  double streamBytes() const { return 2 * batch * length * width; }

  Profile profile() const {
    SplitDim rows{batch, {{kMicrobatch, 1}, {kData, 1}}};
    SplitDim features{4 * width, {{kTensor, 1}}};
    Amount tokens(batch * length, {rows}), wide(4 * width, {features});
    Amount stream(streamBytes(), {rows});

    Block layer;
    layer.products = {{1, tokens, wide, width, 2, true, true, true},
                      {1, tokens, width, wide, 2, true, true, true}};
    layer.exchanges = {{Collective::AllReduce, kTensor, stream}};
    layer.compiled = {Amount(8 * streamBytes(), {rows, features}), 1};
    layer.isLayer = layer.hasBackward = true;
    layer.inputBytes = layer.outputBytes = layer.keptBytes = stream;
    layer.selectivelyKeptBytes = Amount(4 * streamBytes(), {rows, features});
    layer.keptBytes += layer.selectivelyKeptBytes * 2;
    layer.trainedElements = Amount(parametersPerLayer(), {features});
    return {.blocks = {layer}, .segments = std::vector<int>(layers, 0)};
  }

  Job job(std::string_view machines) const {
    return {.cluster = *cluster::parseCluster(machines),
            .trains = true,
            .optimizerMoments = 2,
            .workingBytes = 2,
            .batch = int64_t(batch)};
  }
};

inline Simulation simulateLayout(const Job &job, const Profile &profile,
                                 const Layout &layout) {
  StepCosts costs(job, profile, layout);
  return simulateStep(costs, cutStages(costs), /*recordsTimeline=*/true);
}

} // namespace raddle::simulate

#endif // RADDLE_TEST_UNIT_SIMULATE_TOYMODEL_H
