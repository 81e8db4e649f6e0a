// Turns launches and collectives into steps on buffers.

#include "dialects/plan/Steps.h"
#include "passes/schedule/Arena.h"
#include "passes/schedule/Footprint.h"
#include "passes/schedule/Passes.h"

#include "llvm/ADT/MapVector.h"

#include <deque>
#include <map>

namespace raddle {
#define GEN_PASS_DEF_PLANBUFFERSPASS
#include "passes/schedule/Passes.h.inc"

static LogicalResult verifyFused(Block &body) {
  for (Operation &op : body.without_terminator())
    if (!isa<plan::WeightOp, plan::LaunchOp, plan::CollectiveOp,
             graph::RequireOp>(op))
      return op.emitOpError("must be in a kernel before buffers are planned");
  DenseSet<Value> outputs;
  for (Value output : body.getTerminator()->getOperands())
    if (!isa_and_present<plan::LaunchOp, plan::CollectiveOp>(
            output.getDefiningOp()) ||
        !outputs.insert(output).second)
      return body.getTerminator()->emitOpError(
          "must return distinct results of launches and collectives");
  return success();
}

namespace {
class BufferPlanner {
public:
  explicit BufferPlanner(Block &body)
      : end(body.getTerminator()), builder(end) {
    for (Operation &op : body)
      if (isa<plan::LaunchOp, plan::CollectiveOp>(op))
        addToTimeline(&op);
    while (!underWay.empty())
      waitForOldest();
  }

  void rewrite() {
    for (Value output : end->getOperands())
      buffers[output] =
          plan::OutputOp::create(builder, output.getLoc(), output.getType());
    allocateArena();
    for (Event event : timeline)
      buildStep(event);
    for (Event event : timeline) {
      if (event.isWait)
        continue;
      for (Value tensor : event.op->getResults())
        tensor.replaceAllUsesWith(buffers.at(tensor));
    }
    for (Event event : timeline)
      if (!event.isWait)
        event.op->erase();
  }

private:
  struct Event {
    Operation *op;
    bool isWait;
  };

  void addToTimeline(Operation *op) {
    for (Value operand : op->getOperands())
      while (llvm::is_contained(underWay, operand.getDefiningOp()))
        waitForOldest();
    for (Value result : op->getResults())
      liveRanges[result] = {timeline.size(), timeline.size(),
                            schedule::exampleBytes(result)};
    record({op, /*isWait=*/false});
    if (isa<plan::CollectiveOp>(op))
      underWay.push_back(op);
  }

  void waitForOldest() {
    record({underWay.front(), /*isWait=*/true});
    underWay.pop_front();
  }

  void record(Event event) {
    auto keepAlive = [&](Value tensor) {
      if (auto *found = liveRanges.find(tensor); found != liveRanges.end())
        found->second.last = timeline.size();
    };
    llvm::for_each(event.op->getOperands(), keepAlive);
    llvm::for_each(event.op->getResults(), keepAlive);
    timeline.push_back(event);
  }

  void allocateArena() {
    liveRanges.remove_if(
        [&](const auto &entry) { return buffers.contains(entry.first); });
    auto tensors = llvm::to_vector(llvm::make_first_range(liveRanges));
    auto ranges = llvm::to_vector(llvm::make_second_range(liveRanges));

    // Tensors of one type on the same supports are at the same address for all
    // sizes. As one buffer, they let repeated layers name the same buffers.
    SmallVector<Value> allocations;
    SmallVector<size_t> allocationOf(tensors.size());
    DenseMap<Type, std::map<std::vector<size_t>, size_t>> known;
    for (const schedule::Placement &placement : schedule::packArena(ranges)) {
      Value tensor = tensors[placement.buffer];
      std::vector<size_t> supports;
      for (size_t below : placement.restsOn)
        supports.push_back(allocationOf[below]);
      llvm::sort(supports);
      supports.erase(llvm::unique(supports), supports.end());

      auto [entry, isNew] =
          known[tensor.getType()].try_emplace(supports, allocations.size());
      if (isNew)
        allocations.push_back(plan::AllocateOp::create(
            builder, tensor.getLoc(), tensor.getType(),
            llvm::map_to_vector(supports,
                                [&](size_t i) { return allocations[i]; })));
      allocationOf[placement.buffer] = entry->second;
      buffers[tensor] = allocations[entry->second];
    }
  }

  void buildStep(Event event) {
    Location location = event.op->getLoc();
    auto writes =
        llvm::map_to_vector(event.op->getResults(),
                            [&](Value tensor) { return buffers.at(tensor); });
    if (event.isWait) {
      plan::WaitOp::create(builder, location);
    } else if (auto launch = dyn_cast<plan::LaunchOp>(event.op)) {
      plan::RunOp::create(builder, location, launch.getKernelAttr(),
                          launch.getInputs(), writes,
                          launch.getFaultSitesAttr());
    } else {
      auto collective = cast<plan::CollectiveOp>(event.op);
      plan::StartOp::create(
          builder, location, collective.getKindAttr(), collective.getInput(),
          writes.front(), collective.getCounts(), collective.getAxisAttr(),
          collective.getIsMaxAttr(), collective.getLastOnlyAttr(),
          /*joinsNext=*/nullptr, collective.getDimAttr(),
          collective.getPartExtentAttr());
    }
  }

  Operation *end;
  OpBuilder builder;
  std::vector<Event> timeline;
  /// The collectives that have not been waited for, oldest first.
  std::deque<Operation *> underWay;
  llvm::MapVector<Value, schedule::LiveRange> liveRanges;
  DenseMap<Value, Value> buffers;
};

struct PlanBuffers : impl::PlanBuffersPassBase<PlanBuffers> {
  void runOnOperation() override {
    for (Block &body : getOperation()) {
      if (failed(verifyFused(body)))
        return signalPassFailure();
      BufferPlanner(body).rewrite();
    }
  }
};
} // namespace
} // namespace raddle
