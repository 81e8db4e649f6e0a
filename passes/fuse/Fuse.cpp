// Outlines each group of operations as a kernel, and launches it.

#include "dialects/graph/Builder.h"
#include "dialects/graph/CacheOps.h"
#include "dialects/graph/ControlOps.h"
#include "dialects/graph/Location.h"
#include "dialects/graph/TrainingOps.h"
#include "dialects/plan/Routines.h"
#include "passes/fuse/CustomCalls.h"
#include "passes/fuse/Grouping.h"
#include "passes/fuse/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

namespace raddle {
#define GEN_PASS_DEF_FUSEPASS
#include "passes/fuse/Passes.h.inc"

/// Each output and each variable has a buffer of its own, so what lies in
/// another one already is copied. So is what a bind follows, since that may
/// move the outputs.
static void copyBorrowedTensors(Block &block) {
  DenseSet<Value> claimed;
  Operation *lastBind = nullptr;
  for (Operation &op : block) {
    if (isa<graph::BindOp>(op))
      lastBind = &op;
    if (!isa<func::ReturnOp, plan::WriteOp>(op))
      continue;
    OpBuilder builder(&op);
    for (OpOperand &operand : op.getOpOperands()) {
      Value value = operand.get();
      Operation *source = value.getDefiningOp();
      if (!claimed.insert(value).second || !source ||
          (lastBind && source->isBeforeInBlock(lastBind)) ||
          isa<plan::WeightOp, plan::ReadOp, plan::PauseOp, plan::BarrierOp>(
              source))
        operand.set(graph::ReshapeOp::create(builder, value.getLoc(),
                                             value.getType(), value));
    }
  }
}

/// On CUDA, a task sums the gradients of one key-value head in the memory of
/// its results. So those are f32, and each query head gets a key-value head of
/// its own, whose gradients are added up afterwards.
static void spreadAttentionGradient(graph::AttentionGradientOp op) {
  graph::Builder b(op.getLoc(), op);
  Size heads = graph::shapeOf(op.getQuery())[2];
  auto grouped = [&](Type type) {
    Shape shape(cast<graph::TensorType>(type).getShape());
    shape.insert(shape.begin() + 3, floorDiv(heads, shape[2]));
    return shape;
  };
  for (OpOperand &operand : op->getOpOperands())
    operand.set(b.widen(operand.get()));
  for (OpOperand *shared : {&op.getKeyMutable(), &op.getValueMutable()}) {
    Value tensor = shared->get();
    Shape shape(graph::shapeOf(tensor));
    if (std::exchange(shape[2], heads) != heads)
      shared->set(b.reshape(
          b.broadcast(b.unsqueeze(tensor, 3), grouped(tensor.getType())),
          shape));
  }

  b.setInsertionPointAfter(op);
  for (OpResult result : op.getResults()) {
    auto type = graph::typeOf(result);
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
    result.setType(op.getOperand(result.getResultNumber()).getType());
    Value sum = result;
    if (type.getDim(2) != heads)
      sum = b.squeeze(
          b.reduce(graph::ReduceKind::Sum, b.reshape(sum, grouped(type)), 3),
          3);
    sum = b.cast(sum, type.getElementType());
    for (OpOperand *use : uses)
      use->set(sum);
  }
}

/// The operation that says most about what the kernel does.
static Operation *principalOf(const Group &group) {
  auto rank = [](Operation *op) {
    if (isAnchor(op))
      return 3;
    return isa<graph::ReduceOp>(op) ? 2 : isa<graph::GatherOp>(op) ? 1 : 0;
  };
  Operation *principal = group.ops.back();
  for (Operation *op : group.ops)
    if (rank(op) > rank(principal))
      principal = op;
  return principal;
}

/// Leaves the group's operations in place, since later groups may share them.
static void outline(const Group &group, func::FuncOp function, size_t number) {
  Operation *root = group.ops.back(), *principal = principalOf(group);
  StringRef kind = principal->hasTrait<graph::Pointwise>()
                       ? "pointwise"
                       : principal->getName().stripDialect();
  ImplicitLocOpBuilder b(principal->getLoc(), function);
  auto kernel = plan::KernelOp::create(
      b, (kind + "_" + Twine(number)).str(),
      /*tasks=*/nullptr, /*scratchBytes=*/nullptr, /*threads=*/nullptr);
  Block *body = b.createBlock(&kernel.getRegion());

  IRMapping mapping;
  SmallVector<Value> inputs;
  SmallVector<Attribute> faultSites;
  for (Operation *op : group.ops) {
    for (Value operand : op->getOperands()) {
      if (mapping.contains(operand))
        continue;
      inputs.push_back(operand);
      mapping.map(operand,
                  body->addArgument(operand.getType(), operand.getLoc()));
    }
    if (graph::mayFault(b.clone(*op, mapping)))
      faultSites.push_back(
          b.getStringAttr(graph::describeLocation(op->getLoc())));
  }
  plan::YieldOp::create(b,
                        llvm::map_to_vector(group.results, [&](Value result) {
                          return mapping.lookup(result);
                        }));

  b.setInsertionPoint(root);
  auto launch = plan::LaunchOp::create(
      b, TypeRange(group.results), kernel.getSymName(), inputs,
      faultSites.empty() ? nullptr : b.getArrayAttr(faultSites));
  for (auto [result, stored] :
       llvm::zip_equal(group.results, launch.getResults()))
    Value(result).replaceAllUsesWith(stored);
}

static LogicalResult checkReady(Block &block) {
  for (Operation &op : block) {
    if (isa<graph::WeightOp, graph::ConstantOp>(op))
      return op.emitOpError(
          "must be stored before fusion: run raddle-store-weights");
    if (isa<graph::PagedAttentionOp>(op))
      return op.emitOpError(
          "must be split before fusion: run raddle-split-keys");
    if (isa<graph::CompositeOpInterface>(op) && !isa<graph::AttentionOp>(op) &&
        !op.hasTrait<graph::Pointwise>())
      return op.emitOpError(
          "must be decomposed before fusion: run raddle-decompose");
  }
  return success();
}

namespace {
struct Fuse : impl::FusePassBase<Fuse> {
  using Base::Base;

  void runOnOperation() override {
    size_t kernelCount = 0;
    for (auto function :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (function.isExternal())
        continue;
      Block &block = function.front();
      if (failed(checkReady(block)))
        return signalPassFailure();
      if (callsLibraries)
        llvm::for_each(block.getOps<graph::AttentionGradientOp>(),
                       spreadAttentionGradient);
      outlineCustomCalls(block, kernelCount);
      copyBorrowedTensors(block);
      for (const Group &group : formGroups(block, callsLibraries))
        outline(group, function, kernelCount++);
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
        if (isa<plan::BarrierOp>(op))
          op.replaceAllUsesWith(op.getOperands());
        if (isOpTriviallyDead(&op) ||
            (isa<plan::BarrierOp, plan::ReadOp>(op) && op.use_empty()))
          op.erase();
      }
    }
  }
};
} // namespace
} // namespace raddle
