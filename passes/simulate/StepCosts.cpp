// Prices the parts of a step under one layout, before they are put in order.

#include "passes/simulate/StepCosts.h"

#include "passes/simulate/Kernels.h"

#include <algorithm>

namespace raddle::simulate {

using cluster::Software;

/// Of a master weight, a gradient's accumulator, and a moment.
constexpr double kStateBytes = 4;

void Load::add(const Load &other, double times) {
  forwardSeconds += other.forwardSeconds * times;
  backwardSeconds += other.backwardSeconds * times;
  recomputeSeconds += other.recomputeSeconds * times;
  communicationSeconds += other.communicationSeconds * times;
  idealSeconds += other.idealSeconds * times;
  keptBytes += other.keptBytes * times;
  cacheBytes += other.cacheBytes * times;
  trainedElements += other.trainedElements * times;
  frozenBytes += other.frozenBytes * times;
  expertElements += other.expertElements * times;
  tiedElements += other.tiedElements * times;
  layers += other.layers * times;
  transientBytes = std::max(transientBytes, other.transientBytes);
}

Lane::Lane(const Job &job, const Profile &profile, const Layout &layout,
           const cluster::NodeType &nodes, double dataRanks)
    : job(&job), profile(&profile), copiesOfBlocks(profile.blocks.size()) {
  int64_t replica = layout.cp * layout.tp, stage = layout.dp * replica;
  seat = {&nodes,
          {double(layout.microbatches), dataRanks, double(layout.ep),
           double(layout.cp), double(layout.tp)},
          {Group(), Group(nodes, layout.dp / layout.ep, layout.ep * replica),
           Group(nodes, layout.ep, replica), Group(nodes, layout.cp, layout.tp),
           Group(nodes, layout.tp, 1)}};
  replicas = Group(nodes, layout.dp * layout.cp, layout.tp);
  expertReplicas =
      Group(nodes, layout.dp / layout.ep * layout.cp, layout.ep * layout.tp);
  pipeline = Group(nodes, layout.pp, stage);
  everyone = Group(nodes, layout.pp * stage, 1);
  for (const Block &block : profile.blocks)
    costs.push_back(priceBlock(block, job, seat));
  for (int block : profile.segments)
    ++copiesOfBlocks[block];
  adopt(layout);
}

void Lane::adopt(const Layout &variant) {
  layout = variant;
  loads.clear();
  total = {};
  for (size_t block = 0; block < costs.size(); ++block) {
    loads.push_back(price(profile->blocks[block], costs[block]));
    total.add(loads.back(), copiesOfBlocks[block]);
  }
  for (const SharedWeight &weight : profile->sharedWeights)
    total.add(loadOf(weight));
}

double Lane::exposed(double communication, double compute) const {
  if (job->cluster.software.overlap == Software::Overlap::None)
    return communication;
  return communication -
         getDevice().overlapEfficiency * std::min(communication, compute);
}

double Lane::gradientBytes() const {
  return job->cluster.software.gradients == Software::Gradients::Half
             ? 2
             : kStateBytes;
}

double Lane::owned(int64_t level, double elements, double experts) const {
  return shards(level) == 1
             ? elements
             : (elements + experts * double(layout.ep - 1)) / shards(level);
}

double Lane::replicaSeconds(Collective kind, double elements, double experts,
                            double elementBytes) const {
  return replicas.seconds(kind, (elements - experts) * elementBytes) +
         expertReplicas.seconds(kind, experts * elementBytes);
}

Load Lane::price(const Block &block, const BlockCost &cost) const {
  const PassSeconds &again = cost.recomputation[layout.recompute];
  Load load{.forwardSeconds = cost.forward.total(),
            .backwardSeconds = cost.backward.total() + again.total(),
            .recomputeSeconds = again.compute,
            .communicationSeconds = cost.forward.communication +
                                    cost.backward.communication +
                                    again.communication,
            .idealSeconds = cost.idealSeconds,
            .keptBytes = cost.keptBytes[layout.recompute],
            .cacheBytes = cost.cacheBytes,
            .trainedElements = cost.trainedElements,
            .frozenBytes = cost.frozenBytes,
            .expertElements = cost.expertElements,
            .layers = block.isLayer ? 1.0 : 0.0,
            .transientBytes = cost.transientBytes[layout.recompute]};
  double used = cost.trainedElements + cost.sharedTrainedElements;
  double experts = cost.expertElements;
  // Each use of a shared weight makes a term of its gradient, to be added.
  load.transientBytes += cost.sharedTrainedElements * job->workingBytes;
  if (layout.microbatches > 1)
    load.backwardSeconds +=
        memorySeconds(getDevice(), 2 * kStateBytes * owned(2, used, experts));
  if (shards(2) == 1)
    return load;

  // A layer's collectives run while its neighbour computes.
  double gatheredBytes = layout.zero == 3 ? used * job->workingBytes : 0;
  double gather = layout.zero == 3 ? replicaSeconds(Collective::AllGather, used,
                                                    experts, job->workingBytes)
                                   : 0;
  double scatter =
      replicaSeconds(Collective::ReduceScatter, used, experts, gradientBytes());
  double forward = exposed(gather, load.forwardSeconds);
  double backward = exposed(gather + scatter, load.backwardSeconds);
  load.forwardSeconds += forward;
  load.backwardSeconds += backward;
  load.communicationSeconds += forward + backward;
  load.transientBytes += 2 * gatheredBytes + used * gradientBytes();
  return load;
}

Load Lane::loadOf(const SharedWeight &weight) const {
  return {.trainedElements = weight.trainedElements.on(seat.ranks),
          .frozenBytes = weight.frozenBytes.on(seat.ranks)};
}

double Lane::transferSeconds(int segment) const {
  double bytes = costs[profile->segments[segment]].outputBytes;
  if (job->cluster.software.transfers == Software::Transfers::Whole ||
      layout.sp || layout.pp == 1)
    return pipeline.transferSeconds(bytes);
  return pipeline.transferSeconds(bytes / double(layout.tp)) +
         seat.groups[kTensor].seconds(Collective::AllGather, bytes);
}

double Lane::tieSeconds(const SharedWeight &weight) const {
  double elements = weight.trainedElements.on(seat.ranks) / shards(1);
  return elements == 0 ? 0
                       : pipeline.transferSeconds(elements * gradientBytes());
}

double Lane::commitSeconds() const {
  return everyone.seconds(Collective::AllReduce, sizeof(double));
}

StepEnds Lane::endsOf(const Load &stage) const {
  StepEnds ends;
  double elements = stage.trainedElements, experts = stage.expertElements;
  double share = owned(1, elements, experts);
  if (job->workingBytes != kStateBytes)
    ends.copySeconds =
        memorySeconds(getDevice(), share * (kStateBytes + job->workingBytes));
  if (shards(1) > 1 && layout.zero < 3)
    ends.gatherSeconds = replicaSeconds(Collective::AllGather, elements,
                                        experts, job->workingBytes);

  if (shards(2) == 1) {
    double reduction = replicaSeconds(shards(1) > 1 ? Collective::ReduceScatter
                                                    : Collective::AllReduce,
                                      elements, experts, gradientBytes());
    // Nothing is left to hide the last bucket.
    double last = reduction / (stage.layers + 1);
    ends.reduceSeconds =
        last + exposed(reduction - last, stage.backwardSeconds);
  }
  // The gradient is read for its norm and for the update. The rest is read and
  // written.
  double trips = 2 + 2 * (1 + job->optimizerMoments);
  ends.updateSeconds = memorySeconds(getDevice(), share * kStateBytes * trips);
  return ends;
}

Memory Lane::memoryOf(const Load &stage, double activationBytes) const {
  auto stateBytes = [&](int64_t level) {
    return owned(level, stage.trainedElements, stage.expertElements) *
           kStateBytes;
  };
  bool hasCopy =
      shards(3) == 1 && (job->workingBytes != kStateBytes || shards(1) > 1);
  // At the first level, the whole sums are scattered into a shard of their own.
  double scatteredBytes = shards(1) > shards(2) ? stateBytes(1) : 0;
  return {.weights = stateBytes(1) + stage.frozenBytes +
                     (hasCopy ? stage.trainedElements * job->workingBytes : 0),
          .gradients = stateBytes(2) + scatteredBytes,
          .optimizer = stateBytes(1) * job->optimizerMoments,
          .activations = activationBytes,
          .cache = stage.cacheBytes,
          // The communicator sends a copy of a tied gradient.
          .workspace = stage.transientBytes +
                       stage.tiedElements * kStateBytes / shards(1) +
                       getDevice().reservedBytes,
          .state =
              stateBytes(1) * (1 + job->optimizerMoments) + stage.frozenBytes};
}

StepCosts::StepCosts(const Job &job, const Profile &profile,
                     const Layout &layout)
    : job(job), profile(profile), layout(layout), firstRanks{0} {
  int64_t dataRanks = layout.dp / layout.ep;
  for (const cluster::NodeType &nodes : job.cluster.nodeTypes) {
    lanes.emplace_back(job, profile, layout, nodes, double(dataRanks));
    firstRanks.push_back(firstRanks.back() + nodes.devices);
  }
  // A pipeline evens its devices out by the sizes of its stages instead.
  int64_t replica = layout.ep * layout.cp * layout.tp;
  if (lanes.size() > 1 && layout.pp == 1 &&
      std::ranges::all_of(firstRanks,
                          [&](int64_t rank) { return rank % replica == 0; }))
    shareBatchBySpeed();
}

void StepCosts::shareBatchBySpeed() {
  int64_t replica = layout.ep * layout.cp * layout.tp;
  int64_t wanted = (job.batch + layout.microbatches - 1) / layout.microbatches;
  std::vector<double> rowSeconds;
  for (size_t type = 0; type < lanes.size(); ++type) {
    shares.push_back({job.cluster.nodeTypes[type].devices / replica, 1});
    const Load &load = lanes[type].getTotal();
    rowSeconds.push_back(load.seconds() - load.communicationSeconds);
  }
  int64_t dealt = layout.dp / layout.ep;
  while (dealt < wanted) {
    auto finish = [&](size_t type) {
      return double(shares[type].rows + 1) * rowSeconds[type];
    };
    size_t soonest = 0;
    for (size_t type = 1; type < lanes.size(); ++type)
      soonest = finish(type) < finish(soonest) ? type : soonest;
    ++shares[soonest].rows;
    dealt += shares[soonest].ranks;
  }
  if (std::ranges::count(shares, shares[0].rows, &BatchShare::rows) ==
      std::ssize(shares))
    return shares.clear();
  for (size_t type = 0; type < lanes.size(); ++type)
    lanes[type] = Lane(job, profile, layout, job.cluster.nodeTypes[type],
                       double(dealt) / double(shares[type].rows));
}

void StepCosts::adopt(const Layout &variant) {
  layout = variant;
  for (Lane &lane : lanes)
    lane.adopt(variant);
}

std::span<const Lane> StepCosts::lanesOf(int64_t stage) const {
  if (lanes.size() == 1)
    return lanes;
  auto typeOf = [&](int64_t rank) {
    return std::ranges::upper_bound(firstRanks, rank) - firstRanks.begin() - 1;
  };
  int64_t ranks = firstRanks.back() / layout.pp;
  return {lanes.begin() + typeOf(stage * ranks),
          lanes.begin() + typeOf((stage + 1) * ranks - 1) + 1};
}

const Lane &StepCosts::slowestOf(int64_t stage) const {
  return *std::ranges::max_element(lanesOf(stage), {}, [](const Lane &lane) {
    return lane.getTotal().seconds();
  });
}

int64_t StepCosts::stageOf(std::span<const int> cuts, int segment) const {
  return (std::ranges::upper_bound(cuts, segment) - cuts.begin() - 1) %
         layout.pp;
}

Load StepCosts::loadOfStage(const Lane &lane, std::span<const int> cuts,
                            int64_t stage) const {
  Load load;
  for (int64_t chunk = stage; chunk < layout.chunks(); chunk += layout.pp)
    for (int segment = cuts[chunk]; segment < cuts[chunk + 1]; ++segment)
      load.add(lane.loadOf(segment));
  auto isHere = [&](int segment) { return stageOf(cuts, segment) == stage; };
  for (const SharedWeight &weight : profile.sharedWeights) {
    if (std::ranges::none_of(weight.segments, isHere))
      continue;
    Load held = lane.loadOf(weight);
    if (!std::ranges::all_of(weight.segments, isHere))
      held.tiedElements = held.trainedElements;
    load.add(held);
  }
  return load;
}

} // namespace raddle::simulate
