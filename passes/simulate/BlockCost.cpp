// Prices one microbatch's passes through a block, on one rank.

#include "passes/simulate/BlockCost.h"

#include "passes/simulate/Kernels.h"

#include <algorithm>
#include <cmath>

namespace raddle::simulate {

using cluster::Software;

namespace {

/// A backward sweep reads a gradient and what was kept, and writes gradients.
constexpr double kBackwardSweeps = 2;
/// Fused attention's backward pass has five products to the forward's two.
constexpr double kAttentionBackward = 2.5;
/// Unfused attention's trips through memory with the scores, beside those of
/// its products, in each direction: scaling, masking, softmax and dropout.
constexpr double kScoreTrips = 9;
/// The copies of the scores that it keeps: before and after dropout, and a
/// mask.
constexpr double kKeptScores = 2.5;
/// The first fused kernels are slower, and copy their operands between layouts.
constexpr double kEarlySlowdown = 1.4, kEarlyTrips = 6.5;
/// What an interpreter takes over one operation, its bookkeeping included.
constexpr double kDispatchSeconds = 110e-6;
/// The traffic for each element of an operand that is scaled into 8 bits.
constexpr double kFp8CastBytes = 4;
/// The share of a collective that a product hides if both are cut into pieces.
constexpr double kPipelinedShare = 0.35;

/// What a pass launches, one thing after another.
struct Work {
  double seconds = 0;
  double kernels = 0;
  double tensorSeconds = 0, otherCollectiveSeconds = 0;

  void add(const Work &other, double times = 1) {
    seconds += other.seconds * times;
    kernels += other.kernels * times;
    tensorSeconds += other.tensorSeconds * times;
    otherCollectiveSeconds += other.otherCollectiveSeconds * times;
  }
};

Collective adjointOf(Collective kind) {
  if (kind == Collective::AllGather)
    return Collective::ReduceScatter;
  return kind == Collective::ReduceScatter ? Collective::AllGather : kind;
}

class BlockPricer {
public:
  BlockPricer(const Block &block, const Job &job, const Seat &seat)
      : block(block), job(job), software(job.cluster.software), seat(seat),
        device(seat.nodes->device), ranks(seat.ranks) {}

  BlockCost price() {
    for (const Product &product : block.products)
      addProduct(product);
    for (const Attention &attention : block.attentions)
      addAttention(attention);
    addSweeps();
    for (const Exchange &exchange : block.exchanges)
      addExchange(exchange);

    // Even a block of views has to copy its result.
    forward.kernels = std::max(forward.kernels, 1.0);
    cost.forward = finish(forward);
    cost.outputBytes = block.outputBytes.on(ranks);
    cost.cacheBytes = block.cacheBytes.on(ranks);
    cost.trainedElements = block.trainedElements.on(ranks);
    cost.sharedTrainedElements = block.sharedTrainedElements.on(ranks);
    cost.expertElements = block.expertElements.on(ranks);
    cost.frozenBytes = block.frozenBytes.on(ranks);
    for (const Amount &footprint : block.footprints)
      footprintBytes = std::max(footprintBytes, footprint.on(ranks));
    // A weight's gradient is put off while its operand is gathered again, and
    // keeps the other operand waiting.
    cost.transientBytes.fill(regatheredBytes > 0 && block.hasBackward
                                 ? 2 * (footprintBytes + regatheredBytes)
                                 : footprintBytes);
    if (block.hasBackward)
      priceBackward();
    return cost;
  }

private:
  Work multiply(const ProductShape &shape) const {
    return {productSeconds(device, shape), 1};
  }
  Work stream(double bytes, double kernels) const {
    return {memorySeconds(device, bytes), kernels};
  }
  void countIdeal(double flops, double elementBytes) {
    cost.idealSeconds += flops / matrixRate(device, elementBytes).peak;
  }

  void addProduct(const Product &product) {
    bool isFp8 = job.usesFp8 && block.isLayer && product.hasWeights;
    ProductShape shape{
        product.batch.on(ranks),          product.rows.on(ranks),
        product.columns.on(ranks),        product.depth.on(ranks),
        isFp8 ? 1 : product.elementBytes, product.quantizedBytes};
    double busy =
        std::max(std::min(product.experts.on(ranks), shape.rows), 1.0);
    shape.batch *= busy;
    shape.rows /= busy;
    auto run = [&](const ProductShape &part) {
      countIdeal(part.flops(), part.elementBytes);
      Work work = multiply(part);
      if (isFp8)
        work.add(stream(kFp8CastBytes * part.batch *
                            (part.rows + part.columns) * part.depth,
                        4));
      return work;
    };
    Work work = run(shape);
    forward.add(work);
    if (software.selective == Software::Selective::AlternateProducts)
      selective.add(work, 0.5);
    if (product.trainsLhs)
      backward.add(run(shape.lhsGradient()));
    if (product.trainsRhs)
      backward.add(run(shape.rhsGradient()));
  }

  void addAttention(const Attention &attention) {
    ProductShape scores{attention.heads.on(ranks), attention.queries.on(ranks),
                        attention.keys.on(ranks), attention.headSize,
                        attention.elementBytes};
    double unmasked = attention.isCausal ? 0.5 : 1;
    countIdeal((block.hasBackward ? 6 : 2) * scores.flops() * unmasked,
               scores.elementBytes);
    if (software.attention == Software::Attention::Stored ||
        software.attention == Software::Attention::Recomputed)
      return addUnfusedAttention(scores);

    // The rank with the last positions sees nearly all the keys.
    if (attention.isCausal && software.context == Software::Context::Contiguous)
      unmasked = std::max(1 - 0.5 * scores.rows / std::max(scores.columns, 1.0),
                          unmasked);
    double seconds = fusedAttentionSeconds(device, scores, unmasked);
    double trip = memorySeconds(device, attention.bytes.on(ranks));
    Work work{software.attention == Software::Attention::Fused
                  ? std::max(seconds, trip)
                  : kEarlySlowdown * seconds + kEarlyTrips * trip,
              1};
    forward.add(work);
    backward.add(work, kAttentionBackward);
  }

  void addUnfusedAttention(const ProductShape &scores) {
    double scoreBytes =
        scores.batch * scores.rows * scores.columns * scores.elementBytes;
    Work work = multiply(scores);
    work.add(multiply(scores.lhsGradient()));
    forward.add(work);
    backward.add(work);
    backward.add(multiply(scores.rhsGradient()), 2);
    backward.add(stream(kScoreTrips * scoreBytes, 3));
    Work softmax = stream(kScoreTrips * scoreBytes, 3);
    forward.add(softmax);
    work.add(softmax);

    footprintBytes = std::max(footprintBytes, kKeptScores * scoreBytes);
    selective.add(work);
    if (software.attention == Software::Attention::Recomputed)
      always.add(work);
    else
      keptScoreBytes += kKeptScores * scoreBytes;
  }

  void addSweeps() {
    bool isEager = software.kernels == Software::Kernels::Eager;
    // Even an interpreter has kernels of its own for an embedding and a loss.
    const Sweeps &sweeps =
        isEager && block.isLayer ? block.eager : block.compiled;
    double bytes = sweeps.bytes.on(ranks);
    Work work{sweepSeconds(device, bytes, block.sweepFlops.on(ranks)),
              sweeps.kernels};
    forward.add(work);
    selective.add(work);
    backward.add(work, kBackwardSweeps);
  }

  Work communicate(Collective kind, Axis axis, double bytes) const {
    // What is gathered for a product is made narrow first.
    if (job.usesFp8 && block.isLayer && axis == kTensor &&
        kind == Collective::AllGather)
      bytes /= 2;
    Work work{.kernels = 1};
    (axis == kTensor ? work.tensorSeconds : work.otherCollectiveSeconds) =
        seat.groups[axis].seconds(kind, bytes);
    return work;
  }

  void addExchange(const Exchange &exchange) {
    double bytes = exchange.bytes.on(ranks);
    Work work = communicate(exchange.kind, exchange.axis, bytes);
    forward.add(work);
    if (exchange.kind == Collective::AllGather)
      selective.add(work);
    if (exchange.kind == Collective::AllGather && exchange.axis == kTensor)
      regatheredBytes = std::max(regatheredBytes, bytes);
    backward.add(communicate(adjointOf(exchange.kind), exchange.axis, bytes));
  }

  PassSeconds finish(const Work &work) const {
    PassSeconds pass{work.seconds + work.kernels * device.launchSeconds,
                     work.tensorSeconds};
    // Devices differ, and collectives make all keep pace with the slowest.
    pass.compute *=
        1 + device.lagPerDoubling * std::log2(job.cluster.countDevices());
    if (software.overlap == Software::Overlap::All)
      pass.communication -=
          kPipelinedShare * std::min(pass.communication, pass.compute);
    pass.communication += work.otherCollectiveSeconds;
    // The device waits for an interpreter that cannot keep ahead of it.
    if (software.kernels == Software::Kernels::Eager)
      pass.compute = std::max(pass.compute, work.kernels * kDispatchSeconds -
                                                pass.communication);
    return pass;
  }

  void priceBackward() {
    cost.backward = finish(backward);
    double inputBytes = block.inputBytes.on(ranks);
    double keptBytes = block.keptBytes.on(ranks) + keptScoreBytes;
    cost.keptBytes.fill(keptBytes);
    cost.recomputation.fill(finish(always));
    if (!block.isLayer)
      return;

    double share =
        software.selective == Software::Selective::EveryProduct ? 1 : 0.5;
    cost.recomputation[kRecomputeSelective] = finish(selective);
    cost.keptBytes[kRecomputeSelective] =
        inputBytes + share * block.selectivelyKeptBytes.on(ranks);
    cost.recomputation[kRecomputeFull] = cost.forward;
    cost.keptBytes[kRecomputeFull] = inputBytes;
    for (Recompute kind : {kRecomputeSelective, kRecomputeFull})
      cost.transientBytes[kind] +=
          std::max(keptBytes - cost.keptBytes[kind], 0.0);
  }

  const Block &block;
  const Job &job;
  const Software &software;
  const Seat &seat;
  const cluster::Device &device;
  const Ranks &ranks;

  /// The last two are done again: by selective recomputation, and without any.
  Work forward, backward, selective, always;
  double keptScoreBytes = 0, footprintBytes = 0, regatheredBytes = 0;
  BlockCost cost;
};

} // namespace

BlockCost priceBlock(const Block &block, const Job &job, const Seat &seat) {
  return BlockPricer(block, job, seat).price();
}

} // namespace raddle::simulate
