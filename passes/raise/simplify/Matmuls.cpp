// Undoes what exporters do to fit a product to `mm` and `bmm`.

#include "passes/raise/DimGroups.h"
#include "passes/raise/simplify/Families.h"

namespace raddle::raising {

/// With nothing to sum over, a matmul is a pointwise product.
static Value multiplyOuterProduct(MatmulOp op, RuleBuilder &b) {
  if (!shapeOf(op.getLhs()).back().is(1))
    return {};
  return b.mul(op.getLhs(), op.getRhs());
}

static Value shareRhsAcrossBatch(MatmulOp op, RuleBuilder &b) {
  Value rhs = op.getRhs();
  ArrayRef<Size> matrix = shapeOf(rhs).take_back(2);
  if (auto broadcast = rhs.getDefiningOp<BroadcastOp>())
    rhs = broadcast.getInput();
  ArrayRef<Size> batch = shapeOf(rhs).drop_back(2);
  if (batch.empty() ||
      !llvm::all_of(batch, [](Size extent) { return extent.is(1); }))
    return {};
  rhs = b.broadcast(b.reshape(rhs, shapeOf(rhs).take_back(2)), matrix);
  return MatmulOp::create(b, op.getLhs(), rhs);
}

/// Restores the dimensions that were flattened into the rows of `mm` or the
/// batch of `bmm`, since only a major dimension can be sharded. The reshape
/// that this leaves on the result sinks until it meets its inverse.
static Value unflatten(MatmulOp op, RuleBuilder &b) {
  auto reshape = op.getLhs().getDefiningOp<ReshapeOp>();
  int64_t rank = op.getType().getRank();
  if (!reshape || rank > 3 || typeOf(op.getRhs()).getRank() != rank)
    return {};
  ArrayRef<Size> source = shapeOf(reshape.getInput());
  ArrayRef<Size> leading = flattenedDims(source, shapeOf(op).front());
  if (leading.empty() || leading.size() == source.size())
    return {};
  auto restore = [&](Value operand) {
    Shape shape(leading);
    llvm::append_range(shape, shapeOf(operand).drop_front());
    return b.reshape(operand, shape);
  };
  Value lhs = restore(op.getLhs());
  Value rhs = rank == 2 ? Value(op.getRhs()) : restore(op.getRhs());
  return b.reshape(MatmulOp::create(b, lhs, rhs), shapeOf(op));
}

void addMatmulRules(RuleSet &rules) {
  rules.add(multiplyOuterProduct, shareRhsAcrossBatch, unflatten);
}

} // namespace raddle::raising
