// Broadcasts move towards the outputs, so work is done on the smallest shape.

#include "passes/raise/DimGroups.h"
#include "passes/raise/simplify/Families.h"

namespace raddle::raising {

static Value composeBroadcasts(BroadcastOp op, RuleBuilder &b) {
  if (op.getInput().getType() == op.getType())
    return op.getInput();
  auto inner = op.getInput().getDefiningOp<BroadcastOp>();
  return inner ? b.broadcast(inner.getInput(), shapeOf(op)) : Value();
}

/// The view that `op` takes, but of what was broadcast to make its input.
static Value viewOfSmall(Operation *op, Value small, RuleBuilder &b) {
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return b.transpose(small, transpose.getPermutation());
  if (auto slice = dyn_cast<SliceOp>(op)) {
    int64_t dim = slice.getDim();
    if (shapeOf(small)[dim].is(1))
      return small;
    return b.slice(small, dim, slice.getStart(), shapeOf(slice)[dim],
                   slice.getStep());
  }
  std::optional<Shape> shape = shapeBeforeBroadcast(
      shapeOf(small), shapeOf(op->getOperand(0)), shapeOf(op->getResult(0)));
  return shape ? b.reshape(small, *shape) : Value();
}

static Value broadcastAfterView(Operation *op, RuleBuilder &b) {
  if (!isa<ReshapeOp, TransposeOp, SliceOp>(op))
    return {};
  auto broadcast = op->getOperand(0).getDefiningOp<BroadcastOp>();
  Value view = broadcast ? viewOfSmall(op, broadcast.getInput(), b) : Value();
  return view ? b.broadcast(view, shapeOf(op->getResult(0))) : Value();
}

/// Cuts to 1 each dimension along which all of `tensors` repeat. Returns
/// nothing if there is no such dimension.
static SmallVector<Value> shrinkTogether(ValueRange tensors, RuleBuilder &b) {
  auto repeats = [](Value tensor) {
    return isa_and_present<BroadcastOp, SplatOp>(tensor.getDefiningOp());
  };
  if (!llvm::all_of(tensors, repeats))
    return {};
  Shape shape(shapeOf(tensors.front()).size(), b.size(1));
  for (Value tensor : tensors)
    if (auto broadcast = tensor.getDefiningOp<BroadcastOp>())
      for (int64_t dim : nonUnitDims(shapeOf(broadcast.getInput())))
        shape[dim] = shapeOf(tensor)[dim];
  if (shapeOf(tensors.front()) == ArrayRef(shape))
    return {};
  SmallVector<Value> shrunk;
  for (Value tensor : tensors) {
    Operation *op = tensor.getDefiningOp();
    shrunk.push_back(b.rebuild(op, op->getOperands(), shape));
  }
  return shrunk;
}

static Value broadcastAfterPointwise(Operation *op, RuleBuilder &b) {
  if (!op->hasTrait<Pointwise>())
    return {};
  SmallVector<Value> operands = shrinkTogether(op->getOperands(), b);
  if (operands.empty())
    return {};
  return b.broadcast(b.rebuild(op, operands, shapeOf(operands.front())),
                     shapeOf(op->getResult(0)));
}

static Value broadcastAfterExtreme(ReduceOp op, RuleBuilder &b) {
  auto broadcast = op.getInput().getDefiningOp<BroadcastOp>();
  if (!broadcast ||
      !llvm::is_contained({ReduceKind::Min, ReduceKind::Max}, op.getKind()))
    return {};
  Value small = broadcast.getInput();
  if (llvm::any_of(op.getDims(), [&](int64_t dim) {
        return shapeOf(small)[dim] != shapeOf(broadcast)[dim];
      }))
    return b.decline("a dimension that it reduces may become empty");
  return b.broadcast(b.reduce(op.getKind(), small, op.getDims()), shapeOf(op));
}

static Value broadcastAfterGather(GatherOp op, RuleBuilder &b) {
  SmallVector<Value> indices = shrinkTogether(op.getIndices(), b);
  if (indices.empty())
    return {};
  return b.broadcast(
      b.gather(op.getSource(), indices, op.getDim(), op.getWraps()),
      shapeOf(op));
}

void addBroadcastRules(RuleSet &rules) {
  rules.add(composeBroadcasts, broadcastAfterView, broadcastAfterPointwise,
            broadcastAfterExtreme, broadcastAfterGather);
}

} // namespace raddle::raising
