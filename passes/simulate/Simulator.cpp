// Plays one step out, pass by pass, with one rank standing for each stage.

#include "passes/simulate/Simulator.h"

#include "runtime/cluster/Power.h"

#include <algorithm>
#include <stdexcept>

namespace raddle::simulate {

namespace {

using Call = stage::ChunkCall;

constexpr double kNotYet = -1;

struct Chunk {
  Load load;
  /// To the next chunk, and as long for the gradient to come back.
  double transferSeconds = 0;
};

/// A stage's progress through its calls.
struct Runner {
  std::vector<Call> calls;
  size_t next = 0;
  double clock = 0;
  StepEnds ends;
};

class Simulator {
public:
  Simulator(const StepCosts &costs, std::vector<int> cuts, bool recordsTimeline,
            std::span<const double> clocks)
      : costs(costs), layout(costs.getLayout()),
        recordsTimeline(recordsTimeline), runners(layout.pp),
        arrivals(2 * layout.chunks() * layout.microbatches, kNotYet) {
    result.layout = layout;
    result.cuts = std::move(cuts);
    result.shares = costs.getShares();
    result.stages.resize(layout.pp);
    for (size_t stage = 0; stage < clocks.size(); ++stage)
      result.stages[stage].clock = clocks[stage];
  }

  Simulation run() && {
    priceChunks();
    for (int64_t stage = 0; stage < layout.pp; ++stage)
      prepare(stage);
    runCalls();
    if (costs.job.trains)
      reduceAndUpdate();
    summarize();
    countEnergy();
    return std::move(result);
  }

private:
  Load loadOfChunk(const Lane &lane, int64_t chunk) const {
    Load load;
    for (int at = result.cuts[chunk]; at < result.cuts[chunk + 1]; ++at)
      load.add(lane.loadOf(at));
    return load;
  }

  /// Communication takes as long as ever.
  Load atClockOf(int64_t stage, Load load) const {
    double slowdown = cluster::slowdownAt(result.stages[stage].clock);
    if (slowdown == 1 || load.seconds() == 0)
      return load;
    double factor =
        1 + (slowdown - 1) * (1 - load.communicationSeconds / load.seconds());
    load.forwardSeconds *= factor;
    load.backwardSeconds *= factor;
    load.recomputeSeconds *= slowdown;
    return load;
  }

  void countEnergy() {
    int64_t ranks = costs.job.cluster.countDevices() / layout.pp, first = 0;
    for (const cluster::NodeType &nodes : costs.job.cluster.nodeTypes) {
      if (nodes.device.watts == 0) {
        result.stepJoules = 0;
        return;
      }
      for (int64_t end = first + nodes.devices; first < end;) {
        const Stage &stage = result.stages[first / ranks];
        int64_t count = std::min(end, (first / ranks + 1) * ranks) - first;
        double busy = stage.seconds.compute + stage.seconds.recompute +
                      stage.seconds.optimizer;
        result.stepJoules +=
            double(count) * nodes.device.watts *
            (busy * cluster::powerAt(stage.clock) +
             (result.stepSeconds - busy) * cluster::kWaitingPower);
        first += count;
      }
    }
  }

  void priceChunks() {
    for (int64_t chunk = 0; chunk < layout.chunks(); ++chunk) {
      const Lane &lane = costs.slowestOf(chunk % layout.pp);
      chunks.push_back({atClockOf(chunk % layout.pp, loadOfChunk(lane, chunk)),
                        lane.transferSeconds(result.cuts[chunk + 1] - 1)});
    }
  }

  void measureMemory(int64_t index) {
    Stage &stage = result.stages[index];
    // A chunk has frames of its own, for the most calls that it has in flight.
    std::vector<int64_t> inFlight(layout.chunks()), frames(layout.chunks());
    for (const Call &call : runners[index].calls)
      frames[call.chunk] = std::max(
          frames[call.chunk], inFlight[call.chunk] += call.isBackward ? -1 : 1);
    for (const Lane &lane : costs.lanesOf(index)) {
      double peak = 0;
      for (int64_t chunk = index; chunk < layout.chunks(); chunk += layout.pp)
        peak += loadOfChunk(lane, chunk).keptBytes * double(frames[chunk]);
      Memory memory =
          lane.memoryOf(costs.loadOfStage(lane, result.cuts, index), peak);
      const cluster::Device &device = lane.getDevice();
      if (stage.device.empty() ||
          memory.total() - device.memoryBytes > stage.excessBytes()) {
        stage.device = device.name;
        stage.capacityBytes = device.memoryBytes;
        stage.memory = memory;
      }
    }
  }

  /// Has `stage` work on `span` for `seconds`, starting at `earliest` or later.
  void occupy(int64_t stage, Span span, double seconds, double earliest = 0) {
    double &clock = runners[stage].clock;
    span.startSeconds = std::max(clock, earliest);
    clock = span.endSeconds = span.startSeconds + seconds;
    if (recordsTimeline && seconds > 0)
      result.stages[stage].timeline.push_back(span);
  }

  void prepare(int64_t index) {
    Runner &runner = runners[index];
    runner.calls = costs.job.trains
                       ? orderTrainingCalls(layout.pipeline(), index)
                       : orderForwardCalls(layout.pipeline(), index);
    measureMemory(index);

    const Lane &lane = costs.slowestOf(index);
    Load load = atClockOf(index, costs.loadOfStage(lane, result.cuts, index));
    const StepEnds &ends = runner.ends = lane.endsOf(load);
    auto times = double(layout.microbatches);
    result.stages[index].layers = int(load.layers);
    result.stages[index].seconds = {
        .compute = times * (load.seconds() - load.recomputeSeconds -
                            load.communicationSeconds),
        .recompute = times * load.recomputeSeconds,
        .communication = times * load.communicationSeconds +
                         ends.gatherSeconds + ends.reduceSeconds,
        .optimizer = ends.copySeconds + ends.updateSeconds};
    idealSeconds += times * load.idealSeconds / double(layout.pp);
    occupy(index, {Span::Prepare}, ends.copySeconds + ends.gatherSeconds);
  }

  /// When what the call needs reaches its stage.
  double &arrivalFor(const Call &call) {
    return arrivals[2 * (call.chunk * layout.microbatches + call.microbatch) +
                    call.isBackward];
  }

  /// Returns false if what the call needs has not been sent yet.
  bool tryCall(int64_t stage, const Call &call) {
    double arrival = call.chunk == 0 && !call.isBackward ? 0 : arrivalFor(call);
    if (arrival == kNotYet)
      return false;
    const Load &load = chunks[call.chunk].load;
    occupy(stage,
           {call.isBackward ? Span::Backward : Span::Forward, call.chunk,
            call.microbatch},
           call.isBackward ? load.backwardSeconds : load.forwardSeconds,
           arrival);

    double &clock = runners[stage].clock;
    Call next = call;
    next.chunk += call.isBackward ? -1 : 1;
    if (next.chunk == layout.chunks()) {
      arrivalFor({call.chunk, call.microbatch, true}) = clock;
    } else if (next.chunk >= 0) {
      double transfer =
          chunks[std::min(call.chunk, next.chunk)].transferSeconds;
      arrivalFor(next) = clock + transfer;
      if (costs.job.cluster.software.overlap ==
          cluster::Software::Overlap::None) {
        clock += transfer;
        result.stages[stage].seconds.communication += transfer;
      }
    }
    return true;
  }

  /// Each stage's order is fixed, so it can run on for as long as it is fed.
  void runCalls() {
    for (bool isDone = false; !isDone;) {
      bool hasAdvanced = false;
      isDone = true;
      for (int64_t stage = 0; stage < layout.pp; ++stage) {
        Runner &runner = runners[stage];
        for (; runner.next < runner.calls.size() &&
               tryCall(stage, runner.calls[runner.next]);
             ++runner.next)
          hasAdvanced = true;
        isDone &= runner.next == runner.calls.size();
      }
      if (!hasAdvanced && !isDone)
        throw std::logic_error("the pipeline's stages wait for one another");
    }
  }

  double latestClock() const {
    return std::ranges::max_element(runners, {}, &Runner::clock)->clock;
  }

  void reduceAndUpdate() {
    for (int64_t stage = 0; stage < layout.pp; ++stage)
      occupy(stage, {Span::Reduce}, runners[stage].ends.reduceSeconds);
    const Lane &lane = costs.slowestOf(0);
    double agreement = lane.commitSeconds();
    for (const SharedWeight &weight : costs.profile.sharedWeights) {
      int64_t first = costs.stageOf(result.cuts, weight.segments[0]);
      if (std::ranges::any_of(weight.segments, [&](int segment) {
            return costs.stageOf(result.cuts, segment) != first;
          }))
        agreement += lane.tieSeconds(weight);
    }
    double allReduced = latestClock();
    for (int64_t stage = 0; stage < layout.pp; ++stage) {
      occupy(stage, {Span::Reduce}, agreement, allReduced);
      result.stages[stage].seconds.communication += agreement;
      occupy(stage, {Span::Update}, runners[stage].ends.updateSeconds);
    }
  }

  void summarize() {
    result.stepSeconds = latestClock();
    if (result.stepSeconds > 0)
      result.utilisation = idealSeconds / result.stepSeconds;
    for (Stage &stage : result.stages) {
      double busy = 0;
      for (auto part : {&Breakdown::compute, &Breakdown::recompute,
                        &Breakdown::communication, &Breakdown::optimizer}) {
        busy += stage.seconds.*part;
        result.seconds.*part += stage.seconds.*part / double(layout.pp);
      }
      stage.seconds.bubble =
          layout.pp == 1 ? 0 : std::max(result.stepSeconds - busy, 0.0);
      result.seconds.bubble += stage.seconds.bubble / double(layout.pp);
    }
  }

  const StepCosts &costs;
  const Layout &layout;
  bool recordsTimeline;
  std::vector<Chunk> chunks;
  std::vector<Runner> runners;
  std::vector<double> arrivals;
  double idealSeconds = 0;
  Simulation result;
};

} // namespace

const Stage &Simulation::fullestStage() const {
  return *std::ranges::max_element(stages, {}, &Stage::excessBytes);
}

Simulation simulateStep(const StepCosts &costs, std::vector<int> cuts,
                        bool recordsTimeline, std::span<const double> clocks) {
  return Simulator(costs, std::move(cuts), recordsTimeline, clocks).run();
}

Estimate estimateStep(const StepCosts &costs, int64_t interleave) {
  Layout layout = costs.getLayout();
  layout.interleave = interleave;
  auto stages = double(layout.pp), microbatches = double(layout.microbatches);

  // The microbatches that the stages get through in a second between them, and
  // the share of the model that they have room for.
  double speed = 0, room = 0;
  const Lane *previous = nullptr;
  double stateBytes = 0;
  for (int64_t stage = 0; stage < layout.pp; ++stage) {
    const Lane &lane = costs.slowestOf(stage);
    const Load &model = lane.getTotal();
    if (std::exchange(previous, &lane) != &lane) {
      Memory memory = lane.memoryOf(model, 0);
      stateBytes = memory.total() - memory.workspace;
    }
    speed += 1 / model.seconds();
    // What comes after the layers is never in flight for long.
    double keptBytes =
        lane.loadOf(int(costs.profile.segments.size()) - 1).keptBytes;
    double bytes = stateBytes + keptBytes +
                   (model.keptBytes - keptBytes) *
                       double(countCallsInFlight(layout.pipeline(), stage)) /
                       double(interleave);
    const cluster::Device &device = lane.getDevice();
    room += (device.memoryBytes - device.reservedBytes) /
            (bytes + model.transientBytes);
  }

  const Lane &lane = costs.slowestOf(0);
  Load even;
  even.add(lane.getTotal(), 1 / (speed * lane.getTotal().seconds()));
  // No microbatch gets through the model sooner than it would alone.
  double turns = std::max(microbatches + (stages - 1) / double(interleave),
                          stages + (microbatches - 1) / double(interleave));
  double transfers = (costs.job.trains ? 2 : 1) * (stages - 1);
  return {turns / speed + transfers * lane.transferSeconds(0) +
              lane.endsOf(even).total(),
          1 / room};
}

} // namespace raddle::simulate
