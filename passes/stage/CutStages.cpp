// Makes a function of each chunk of the pipeline.

#include "dialects/dist/Mesh.h"
#include "dialects/graph/CacheOps.h"
#include "dialects/graph/Training.h"
#include "passes/autodiff/Activity.h"
#include "passes/stage/Passes.h"
#include "passes/stage/Stages.h"

#include "mlir/IR/IRMapping.h"

namespace raddle {
#define GEN_PASS_DEF_CUTSTAGESPASS
#include "passes/stage/Passes.h.inc"

namespace {

/// What a tensor follows from. The first three can be made on any stage.
enum class Origin : uint8_t { Nothing, Inputs, Weights, Work };

Origin originOfSource(Operation *op) {
  if (!isa<graph::WeightOp, plan::ReadOp>(op))
    return Origin::Nothing;
  // A vector that is no state, such as rotary's frequencies, is like a
  // constant.
  auto isLong = [](Size extent) { return !extent.is(1); };
  return isa<plan::ReadOp>(op) ||
                 llvm::count_if(graph::shapeOf(op->getResult(0)), isLong) > 1
             ? Origin::Weights
             : Origin::Nothing;
}

bool gathersMicrobatches(Operation *op) {
  auto collective = dyn_cast<plan::CollectiveOp>(op);
  return collective && collective.getAxis() == dist::kMicrobatchAxis;
}

class StageCutter {
public:
  explicit StageCutter(func::FuncOp main)
      : module(main->getParentOfType<ModuleOp>()), body(main.front()),
        active(findActiveValues(main)) {
    for (Value input : main.getArguments())
      origins[input] = Origin::Inputs;
    for (Operation &op : body) {
      if (auto layer = dyn_cast<plan::LayerOp>(op))
        chunkCount += layer.getStartsChunk() ? 1 : 0;
      Origin origin = originOf(&op);
      for (Value result : op.getResults())
        origins[result] = origin;
      if (op.getNumResults() == 0 ||
          (origin == Origin::Work && !op.hasTrait<graph::View>() &&
           !gathersMicrobatches(&op)))
        homes[&op] = chunkCount - 1;
    }
    for (auto write : body.getOps<plan::WriteOp>())
      if (write->hasAttr(graph::kUpdatesAttr))
        homes[write] = lastHomeBefore(write.getValue());
  }

  LogicalResult cut() {
    int64_t stages = stage::stageCount(module);
    if (chunkCount % stages != 0 || (stages == 1 && chunkCount != 1))
      return body.getParentOp()->emitOpError("cannot deal ")
             << chunkCount << " chunks to " << stages << " stages";
    // Walking back from the end, a chunk learns what the later ones need.
    SmallVector<DenseSet<Operation *>, 1> members(chunkCount);
    SmallVector<SetVector<Value>, 2> received(chunkCount + 1);
    for (int64_t chunk = chunkCount - 1; chunk >= 0; --chunk)
      gather(chunk, received[chunk + 1], members[chunk], received[chunk]);
    for (int64_t chunk = 0; chunk < chunkCount; ++chunk)
      build(chunk, members[chunk], received[chunk], received[chunk + 1]);
    return success();
  }

private:
  Origin originOf(Operation *op) const {
    if (op->getNumOperands() == 0)
      return originOfSource(op);
    auto reads = [&](Origin origin) {
      return llvm::any_of(op->getOperands(), [&](Value operand) {
        return origins.at(operand) == origin;
      });
    };
    if (reads(Origin::Work) ||
        isa<graph::AttentionOp, graph::CacheWriteOp, graph::ConvOp>(op))
      return Origin::Work;
    if (!reads(Origin::Weights))
      return reads(Origin::Inputs) ? Origin::Inputs : Origin::Nothing;
    bool rearranges = op->hasTrait<graph::View>() ||
                      op->hasTrait<graph::Pointwise>() ||
                      isa<graph::ConcatOp, plan::CollectiveOp>(op);
    return rearranges && !reads(Origin::Inputs) ? Origin::Weights
                                                : Origin::Work;
  }

  /// The last chunk that works on the way to `tensor`.
  int64_t lastHomeBefore(Value tensor) const {
    Operation *op = tensor.getDefiningOp();
    if (!op || origins.at(tensor) != Origin::Work)
      return 0;
    auto home = homes.find(op);
    return home == homes.end() ? lastHomeBefore(op->getOperand(0))
                               : home->second;
  }

  void gather(int64_t chunk, const SetVector<Value> &sent,
              DenseSet<Operation *> &members, SetVector<Value> &received) {
    DenseSet<Value> needed(sent.begin(), sent.end());
    for (Operation &op : llvm::reverse(body)) {
      auto isNeeded = [&](Value result) { return needed.contains(result); };
      int64_t home = homes.lookup_or(&op, chunk);
      if (op.getNumResults() == 0 ? home != chunk
                                  : llvm::none_of(op.getResults(), isNeeded))
        continue;
      if (home < chunk) {
        received.insert_range(
            llvm::make_filter_range(op.getResults(), isNeeded));
        continue;
      }
      members.insert(&op);
      needed.insert_range(op.getOperands());
    }
  }

  void build(int64_t chunk, const DenseSet<Operation *> &members,
             const SetVector<Value> &received, const SetVector<Value> &sent) {
    func::FuncOp routine = stage::addRoutine(module, stage::Part::Chunk, chunk);
    auto b = OpBuilder::atBlockEnd(&routine.front());
    IRMapping copies;
    copies.map(body.getArguments(), routine.getArguments());
    for (Value tensor : received)
      copies.map(tensor,
                 plan::ReceiveOp::create(b, tensor.getLoc(), tensor.getType(),
                                         chunk - 1, active.contains(tensor)));
    for (Operation &op : body.without_terminator())
      if (members.contains(&op) &&
          (graph::isTraining(module) || !isa<plan::LayerOp>(op)))
        b.clone(op, copies);
    for (Value tensor : sent)
      plan::SendOp::create(b, tensor.getLoc(), copies.lookup(tensor), chunk + 1,
                           active.contains(tensor));

    SmallVector<Value> outputs;
    if (chunk == chunkCount - 1)
      for (Value output : body.getTerminator()->getOperands())
        outputs.push_back(copies.lookup(output));
    stage::finishRoutine(routine, outputs);
  }

  ModuleOp module;
  Block &body;
  DenseSet<Value> active;
  int64_t chunkCount = 1;
  DenseMap<Value, Origin> origins;
  /// The chunk of each operation that is not copied to its users.
  DenseMap<Operation *, int64_t> homes;
};

struct CutStages : impl::CutStagesPassBase<CutStages> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto main = module.lookupSymbol<func::FuncOp>("main");
    if (!main || main.isExternal() ||
        (!graph::isTraining(module) && stage::stageCount(module) == 1 &&
         stage::microbatchCount(module) == 1))
      return markAllAnalysesPreserved();
    if (failed(StageCutter(main).cut()))
      return signalPassFailure();
    main.eraseBody();
    main.setPrivate();
  }
};

} // namespace
} // namespace raddle
