// Views and joins compose and cancel.

#include "passes/raise/DimGroups.h"
#include "passes/raise/simplify/Families.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace raddle::raising {

static Value composeReshapes(ReshapeOp op, RuleBuilder &b) {
  if (op.getInput().getType() == op.getType())
    return op.getInput();
  // The factors of the result come from its two ends, so nothing that sharding
  // needs is lost with the shape in between.
  auto inner = op.getInput().getDefiningOp<ReshapeOp>();
  return inner ? b.reshape(inner.getInput(), shapeOf(op)) : Value();
}

static Value composeTransposes(TransposeOp op, RuleBuilder &b) {
  if (keepsOrder(shapeOf(op.getInput()), op.getPermutation()))
    return b.reshape(op.getInput(), shapeOf(op));
  auto inner = op.getInput().getDefiningOp<TransposeOp>();
  if (!inner)
    return {};
  return b.transpose(inner.getInput(), applyPermutation(inner.getPermutation(),
                                                        op.getPermutation()));
}

/// Puts a reshape before a transpose, where each can meet more of its kind.
static Value reshapeBeforeTranspose(ReshapeOp op, RuleBuilder &b) {
  auto transpose = op.getInput().getDefiningOp<TransposeOp>();
  if (!transpose)
    return {};
  ArrayRef<int64_t> sourceDim = transpose.getPermutation();
  SmallVector<DimGroup> groups = groupDims(shapeOf(transpose), shapeOf(op));
  llvm::sort(groups, [&](const DimGroup &lhs, const DimGroup &rhs) {
    return sourceDim[lhs.from.front()] < sourceDim[rhs.from.front()];
  });
  SmallVector<int64_t> sourceOrder, resultOrder;
  for (const DimGroup &group : groups) {
    for (int64_t dim : group.from)
      sourceOrder.push_back(sourceDim[dim]);
    llvm::append_range(resultOrder, group.to);
  }
  if (!llvm::is_sorted(sourceOrder))
    return b.decline(
        "it merges dimensions that the transpose brought together");

  // Dimensions of extent 1 stay where the result has them.
  Shape shape(shapeOf(op));
  auto permutation = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
  for (auto [place, dim] : llvm::zip(nonUnitDims(shapeOf(op)), resultOrder)) {
    shape[place] = shapeOf(op)[dim];
    permutation[dim] = place;
  }
  return b.transpose(b.reshape(transpose.getInput(), shape), permutation);
}

static Value composeSlices(SliceOp op, RuleBuilder &b) {
  int64_t dim = op.getDim(), step = op.getStep();
  Size extent = shapeOf(op)[dim];
  if (op.getInput().getType() == op.getType() && op.getStart().is(0) &&
      (step == 1 || extent.is(1)))
    return op.getInput();
  auto inner = op.getInput().getDefiningOp<SliceOp>();
  if (!inner || inner.getDim() != op.getDim())
    return {};
  int64_t innerStep = inner.getStep(), jointStep = 0;
  if (llvm::MulOverflow(step, innerStep, jointStep))
    return b.decline("the step overflows");
  return b.slice(inner.getInput(), dim,
                 inner.getStart() + op.getStart() * innerStep, extent,
                 jointStep);
}

/// Leaves out the pieces that a slice does not reach.
static Value sliceFewerPieces(SliceOp op, RuleBuilder &b) {
  auto concat = op.getInput().getDefiningOp<ConcatOp>();
  int64_t dim = op.getDim(), step = op.getStep();
  if (!concat || concat.getDim() != op.getDim() || step < 0)
    return {};
  SmallVector<Value> all(concat.getInputs());
  ArrayRef<Value> pieces = all;
  Size start = op.getStart(), extent = shapeOf(op)[dim];
  Size after = shapeOf(concat)[dim] - (start + (extent - 1) * step + 1);
  auto extentOf = [&](Value piece) { return shapeOf(piece)[dim]; };
  while (pieces.size() > 1 && provablyAtMost(extentOf(pieces.front()), start))
    start = start - extentOf(pieces.consume_front());
  while (pieces.size() > 1 && provablyAtMost(extentOf(pieces.back()), after))
    after = after - extentOf(pieces.consume_back());
  if (pieces.size() == all.size())
    return {};
  return b.slice(b.concat(pieces, dim), dim, start, extent, step);
}

/// Drops empty pieces, and takes in the pieces of a join that only it uses.
static Value flattenConcat(ConcatOp op, RuleBuilder &b) {
  SmallVector<Value> pieces;
  for (Value piece : op.getInputs()) {
    auto inner = piece.getDefiningOp<ConcatOp>();
    if (inner && inner.getDim() == op.getDim() && inner->hasOneUse())
      llvm::append_range(pieces, inner.getInputs());
    else if (!shapeOf(piece)[op.getDim()].is(0))
      pieces.push_back(piece);
  }
  if (pieces.size() == 1)
    return pieces.front();
  if (pieces.empty() || llvm::equal(pieces, op.getInputs()))
    return {};
  return b.concat(pieces, op.getDim());
}

/// Windows of one element, or that tile their dimension, need no `windows`.
static Value lowerPlainWindows(WindowsOp op, RuleBuilder &b) {
  int64_t dim = op.getDim(), stride = op.getStride();
  Size count = shapeOf(op)[dim], width = shapeOf(op)[dim + 1];
  if (width.is(1))
    return b.reshape(b.slice(op.getInput(), dim, b.size(0), count, stride),
                     shapeOf(op));
  if (width.is(stride) && op.getDilation() == 1 &&
      count * width == shapeOf(op.getInput())[dim])
    return b.reshape(op.getInput(), shapeOf(op));
  return {};
}

void addViewRules(RuleSet &rules) {
  rules.add(composeReshapes, composeTransposes, reshapeBeforeTranspose,
            composeSlices, sliceFewerPieces, flattenConcat, lowerPlainWindows);
}

} // namespace raddle::raising
