// Turns launches, collectives and transfers into steps on buffers.

#include "dialects/dist/Mesh.h"
#include "dialects/plan/Routines.h"
#include "dialects/plan/Steps.h"
#include "passes/schedule/Arena.h"
#include "passes/schedule/Footprint.h"
#include "passes/schedule/Passes.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>
#include <map>

namespace raddle {
#define GEN_PASS_DEF_PLANBUFFERSPASS
#include "passes/schedule/Passes.h.inc"

static bool makesTensors(Operation *op) {
  return isa_and_present<plan::LaunchOp, plan::CollectiveOp, plan::ReceiveOp,
                         graph::IfOp, graph::LoopOp>(op);
}

static LogicalResult verifyFused(Block &body) {
  DenseSet<Value> claimed;
  for (Operation &op : body) {
    if (isa<func::ReturnOp, plan::WriteOp>(op)) {
      for (Value tensor : op.getOperands())
        if (!makesTensors(tensor.getDefiningOp()) ||
            !claimed.insert(tensor).second)
          return op.emitOpError(
              "must take distinct results of launches and collectives");
    } else if (!makesTensors(&op) &&
               !isa<plan::WeightOp, plan::ReadOp, plan::SendOp, plan::PauseOp,
                    graph::BindOp, graph::RequireOp>(op)) {
      return op.emitOpError("must be in a kernel before buffers are planned");
    }
  }
  return success();
}

static bool travelTogether(plan::StartOp first, plan::StartOp second) {
  auto describe = [](plan::StartOp op) {
    return std::tuple(op.getKind(), op.getAxis(), op.getIsMax(),
                      op.getLastOnly(), graph::elementTypeOf(op.getRead()));
  };
  return describe(first) == describe(second) &&
         first.getKind() != plan::CollectiveKind::AllToAll &&
         first.getAxis() != dist::kMicrobatchAxis;
}

/// Whether the collective goes from the arena into a variable. No step needs
/// its result, so only a wait of its own frees its input.
static bool drainsArena(Operation *collective) {
  Value input = collective->getOperand(0);
  return makesTensors(input.getDefiningOp()) &&
         llvm::none_of(input.getUsers(), llvm::IsaPred<plan::WriteOp>) &&
         llvm::all_of(collective->getUsers(), llvm::IsaPred<plan::WriteOp>);
}

namespace {
class BufferPlanner {
public:
  explicit BufferPlanner(Block &body)
      : body(body), end(body.getTerminator()), builder(end) {
    for (Operation &op : body) {
      if (auto pause = dyn_cast<plan::PauseOp>(op))
        addPause(pause);
      else if (auto read = dyn_cast<plan::ReadOp>(op))
        addToVariable(read.getVariableAttr(), read);
      else if (auto write = dyn_cast<plan::WriteOp>(op))
        addToVariable(write.getVariableAttr(), write.getValue());
      else if (isa<graph::BindOp>(op))
        addBind(&op);
      else if (makesTensors(&op) || isa<plan::SendOp>(op))
        addToTimeline(&op);
    }
    waitForAll();
  }

  /// Checks that no step overwrites what a later one reads from a variable.
  LogicalResult verifyVariables() {
    for (auto &[name, tensors] : variables)
      for (Value old : tensors)
        for (Value next : tensors) {
          if (old == next || !makesTensors(next.getDefiningOp()))
            continue;
          schedule::LiveRange before = liveRanges[old],
                              after = liveRanges[next];
          if (before.first <= after.first &&
              lastReads.lookup(old) > after.first)
            return next.getDefiningOp()->emitOpError("overwrites ")
                   << name << ", whose old value is read later";
        }
    return success();
  }

  void rewrite() {
    SmallVector<Operation *> replaced = llvm::filter_to_vector(
        llvm::make_pointer_range(body), [](Operation *op) {
          return makesTensors(op) ||
                 isa<plan::ReadOp, plan::WriteOp, plan::SendOp, plan::PauseOp,
                     graph::BindOp>(op);
        });
    for (Value output : end->getOperands())
      buffers[output] =
          plan::OutputOp::create(builder, output.getLoc(), output.getType());
    for (auto &[name, tensors] : variables) {
      Value buffer = plan::ReadOp::create(builder, tensors.front().getLoc(),
                                          tensors.front().getType(), name);
      for (Value tensor : tensors)
        buffers[tensor] = buffer;
    }
    allocate(/*isKept=*/true, /*segment=*/0);
    for (size_t segment = 0; segment <= bindTimes.size(); ++segment)
      allocate(/*isKept=*/false, segment);
    for (Event event : timeline)
      buildStep(event);
    for (Operation *op : replaced)
      for (Value tensor : op->getResults())
        tensor.replaceAllUsesWith(buffers.lookup_or(tensor, tensor));
    for (Operation *op : replaced)
      op->erase();
  }

private:
  struct Event {
    Operation *op;
    bool isWait;
  };

  void addToVariable(FlatSymbolRefAttr name, Value tensor) {
    variables[name.getAttr()].push_back(tensor);
    liveRanges.try_emplace(tensor, schedule::LiveRange{0, 0, 0});
  }

  void addPause(plan::PauseOp pause) {
    waitForAll();
    pause.replaceAllUsesWith(pause.getSaved());
    pauseTime = timeline.size();
    timeline.push_back({pause, /*isWait=*/false});
  }

  void addBind(Operation *bind) {
    waitForAll();
    bindTimes.push_back(timeline.size());
    addToTimeline(bind);
  }

  void addToTimeline(Operation *op) {
    for (Value operand : op->getOperands())
      while (llvm::is_contained(underWay, operand.getDefiningOp()))
        waitForOldest();
    bool startsBucket = isa<plan::CollectiveOp>(op) &&
                        !isa_and_present<plan::CollectiveOp>(op->getPrevNode());
    while (startsBucket && llvm::any_of(underWay, drainsArena))
      waitForOldest();
    for (Value operand : op->getOperands())
      lastReads[operand] = timeline.size();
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

  void waitForAll() {
    while (!underWay.empty())
      waitForOldest();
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

  /// Places the tensors that outlast the pause, or else those that do not,
  /// and that are made after `segment` binds.
  void allocate(bool isKept, size_t segment) {
    SmallVector<Value> tensors;
    SmallVector<schedule::LiveRange> ranges;
    for (auto [tensor, range] : liveRanges) {
      bool spansPause = pauseTime > range.first && pauseTime < range.last;
      if (buffers.contains(tensor) || spansPause != isKept ||
          llvm::lower_bound(bindTimes, range.first) !=
              bindTimes.begin() + segment)
        continue;
      tensors.push_back(tensor);
      ranges.push_back(range);
    }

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
                                [&](size_t i) { return allocations[i]; }),
            isKept, segment));
      allocationOf[placement.buffer] = entry->second;
      buffers[tensor] = allocations[entry->second];
    }
  }

  void buildStep(Event event) {
    Location location = event.op->getLoc();
    if (event.isWait) {
      plan::WaitOp::create(builder, location);
      return;
    }
    auto writes = [&] {
      return llvm::map_to_vector(event.op->getResults(), [&](Value tensor) {
        return buffers.at(tensor);
      });
    };
    llvm::TypeSwitch<Operation *>(event.op)
        .Case([&](plan::LaunchOp launch) {
          plan::RunOp::create(builder, location, launch.getKernelAttr(),
                              launch.getInputs(), writes(),
                              launch.getFaultSitesAttr());
        })
        .Case([&](plan::CollectiveOp op) { buildStart(op, writes().front()); })
        .Case([&](graph::IfOp op) {
          plan::BranchOp::create(builder, location, op.getOnTrueAttr(),
                                 op.getOnFalseAttr(), op.getOperands(),
                                 writes());
        })
        .Case([&](graph::LoopOp op) {
          plan::IterateOp::create(builder, location, op.getBodyAttr(),
                                  op.getCarriedAttr(), op.getCountAttr(),
                                  op.getOperands(), writes());
        })
        .Case<plan::SendOp, graph::BindOp>(
            [&](Operation *op) { builder.clone(*op); })
        .Case([&](plan::ReceiveOp receive) {
          plan::FillOp::create(builder, location, writes().front(),
                               receive.getChunk());
        })
        .Case([&](plan::PauseOp) {
          plan::PauseOp::create(builder, location, TypeRange(), ValueRange());
        });
  }

  void buildStart(plan::CollectiveOp op, Value write) {
    auto start = plan::StartOp::create(
        builder, op.getLoc(), op.getKindAttr(), op.getInput(), write,
        op.getCounts(), op.getAxisAttr(), op.getIsMaxAttr(),
        op.getLastOnlyAttr(), /*joinsNext=*/nullptr, op.getDimAttr(),
        op.getPartExtentAttr());
    if (auto previous =
            dyn_cast_if_present<plan::StartOp>(start->getPrevNode()))
      previous.setJoinsNext(travelTogether(previous, start));
  }

  Block &body;
  Operation *end;
  OpBuilder builder;
  std::vector<Event> timeline;
  std::optional<size_t> pauseTime;
  SmallVector<size_t> bindTimes;
  /// The collectives that have not been waited for, oldest first.
  std::deque<Operation *> underWay;
  llvm::MapVector<Value, schedule::LiveRange> liveRanges;
  /// When the last step that reads each tensor starts.
  DenseMap<Value, size_t> lastReads;
  /// The tensors that lie in each variable, at one time or another.
  llvm::MapVector<StringAttr, SmallVector<Value, 2>> variables;
  DenseMap<Value, Value> buffers;
};

struct PlanBuffers : impl::PlanBuffersPassBase<PlanBuffers> {
  void runOnOperation() override {
    for (Block &body : getOperation()) {
      if (failed(verifyFused(body)))
        return signalPassFailure();
      BufferPlanner planner(body);
      if (failed(planner.verifyVariables()))
        return signalPassFailure();
      planner.rewrite();
    }
  }
};
} // namespace
} // namespace raddle
