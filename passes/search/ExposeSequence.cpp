// Rewrites that let a split of the sequence reach through to the loss.

#include "passes/search/ExposeSequence.h"
#include "dialects/graph/Builder.h"
#include "passes/Rebuild.h"
#include "passes/search/Roles.h"

namespace raddle {

using graph::shapeOf;

/// Bounds the recursion from an operation back through its operands.
constexpr unsigned kMaxDepth = 32;

static bool isProjection(Operation *op) {
  auto matmul = dyn_cast<graph::MatmulOp>(op);
  return matmul && shapeOf(matmul.getRhs()).size() == 2;
}

/// The part of `tensor` that `rows` would take, from a slice of the input to
/// the projection that makes it. Null if there is none, or others need it all.
static Value projectRows(graph::Builder &b, Value tensor, graph::SliceOp rows,
                         unsigned depth = 0) {
  Operation *op = tensor.getDefiningOp();
  if (!op || !op->hasOneUse() || depth == kMaxDepth)
    return {};
  auto slice = [&](Value operand) {
    return b.slice(operand, rows.getDim(), rows.getStart(),
                   shapeOf(rows)[rows.getDim()], rows.getStep());
  };
  SmallVector<Value> operands(op->getOperands());
  if (isProjection(op)) {
    operands[0] = slice(operands[0]);
    return rebuild(b, op, operands, shapeOf(rows));
  }
  if (!op->hasTrait<graph::Pointwise>())
    return {};
  for (Value operand : op->getOperands()) {
    if (Value projected = projectRows(b, operand, rows, depth + 1)) {
      for (Value &other : operands)
        other = other == operand ? projected : slice(other);
      return rebuild(b, op, operands, shapeOf(rows));
    }
  }
  return {};
}

void sliceRowsEarly(func::FuncOp function) {
  for (auto rows : llvm::to_vector(function.getOps<graph::SliceOp>())) {
    if (rows.getDim() + 1 == rows.getType().getRank())
      continue;
    graph::Builder b(rows.getLoc(), rows);
    if (Value projected = projectRows(b, rows.getInput(), rows))
      rows.replaceAllUsesWith(projected);
  }
}

/// The two or more dimensions that a reshape flattens into the first one of
/// `tensor`, or none.
static ArrayRef<Size> flattenedRows(Value tensor) {
  auto reshape = tensor.getDefiningOp<graph::ReshapeOp>();
  if (!reshape || shapeOf(tensor).empty())
    return {};
  ArrayRef<Size> source = shapeOf(reshape.getInput());
  Size count = graph::constantSize(tensor.getContext(), 1);
  for (auto [dim, extent] : llvm::enumerate(source)) {
    bool isFirst = count.is(1);
    count = count * extent;
    if (count == shapeOf(tensor)[0])
      return source.take_front(isFirst ? 0 : dim + 1);
  }
  return {};
}

namespace {
/// Rebuilds operations with the dimensions `rows` in place of their first.
class Unflattener {
public:
  Unflattener(Operation *before, ArrayRef<Size> rows, const Roles &roles)
      : b(before->getLoc(), before), rows(rows), roles(roles),
        rowCount(graph::product(b.getContext(), rows)) {}

  /// What replaces the result of `op`. Null if `op` does not work row by row.
  Value replace(Operation *op) {
    Value result = rebuildApart(op, 0);
    return result ? b.reshape(result, shapeOf(op->getResult(0))) : nullptr;
  }

private:
  Shape shapeApart(Value flat) const {
    Shape shape(rows);
    llvm::append_range(shape, shapeOf(flat).drop_front());
    return shape;
  }

  bool hasRows(Value tensor) const {
    return !shapeOf(tensor).empty() && shapeOf(tensor)[0] == rowCount;
  }

  /// `flat` with its rows apart. What is cheap is built again in that shape, so
  /// that a rank can derive its shard alone.
  Value apart(Value flat, unsigned depth) {
    if (Value known = built.lookup(flat))
      return known;
    Operation *op = flat.getDefiningOp();
    Value result;
    if (auto reshape = dyn_cast_if_present<graph::ReshapeOp>(op)) {
      Value input = reshape.getInput();
      bool goesOn = hasRows(input) && depth < kMaxDepth;
      result =
          b.reshape(goesOn ? apart(input, depth + 1) : input, shapeApart(flat));
    } else if (op && roles.of(op) == Role::Cheap && depth < kMaxDepth) {
      result = rebuildApart(op, depth + 1);
    }
    return built[flat] = result ? result : b.reshape(flat, shapeApart(flat));
  }

  Value rebuildApart(Operation *op, unsigned depth) {
    Value result = op->getResult(0);
    if (auto reduce = dyn_cast<graph::ReduceOp>(op))
      return rebuildReduce(reduce, depth);
    if (!hasRows(result))
      return {};
    if (auto gather = dyn_cast<graph::GatherOp>(op))
      return rebuildGather(gather, depth);
    if (isa<graph::BroadcastOp>(op) && !hasRows(op->getOperand(0)))
      return b.broadcast(op->getOperand(0), shapeApart(result));

    bool isRowwise =
        shapeOf(result).size() > 1 &&
        (isProjection(op) ||
         isa<graph::NormOp, graph::SoftmaxOp, graph::RotaryOp>(op));
    if (!isRowwise && !op->hasTrait<graph::Pointwise>() &&
        !isa<graph::BroadcastOp, graph::SplatOp>(op))
      return {};
    SmallVector<Value> operands(op->getOperands());
    for (Value &operand :
         MutableArrayRef(operands).drop_back(isProjection(op) ? 1 : 0))
      operand = apart(operand, depth);
    return rebuild(b, op, operands, shapeApart(result));
  }

  Value rebuildReduce(graph::ReduceOp reduce, unsigned depth) {
    SmallVector<int64_t> dims;
    for (int64_t dim : reduce.getDims()) {
      int64_t last = dim + std::ssize(rows) - 1;
      llvm::append_range(dims, llvm::seq_inclusive(dim == 0 ? 0 : last, last));
    }
    return b.reduce(reduce.getKind(), apart(reduce.getInput(), depth), dims);
  }

  /// Applies to a gather that picks from each row, as a label picks its score.
  Value rebuildGather(graph::GatherOp gather, unsigned depth) {
    ValueRange flatIndices = gather.getIndices();
    if (gather.getDim() != 0 || !hasRows(gather.getSource()) ||
        !dist::countsAlong(flatIndices.front(), 0))
      return {};
    SmallVector<Value> indices;
    for (int64_t dim : llvm::seq(std::ssize(rows)))
      indices.push_back(b.iota(shapeApart(flatIndices.front()), dim));
    for (Value index : flatIndices.drop_front())
      indices.push_back(apart(index, depth));
    return b.gather(apart(gather.getSource(), depth), indices, 0,
                    gather.getWraps());
  }

  graph::Builder b;
  ArrayRef<Size> rows;
  const Roles &roles;
  Size rowCount;
  DenseMap<Value, Value> built;
};
} // namespace

void unflattenRows(func::FuncOp function) {
  Roles roles(function);
  // Each rewrite moves a flattening reshape past one operation.
  DenseSet<Value> moved;
  auto isWork = [&](Value tensor) {
    return roles.of(tensor) == Role::Computed || moved.contains(tensor);
  };
  for (Operation &op : function.getOps()) {
    if (roles.of(&op) != Role::Computed)
      continue;
    auto flat = llvm::find_if(op.getOperands(), [&](Value operand) {
      return isWork(operand) && !flattenedRows(operand).empty();
    });
    if (flat == op.operand_end())
      continue;
    if (isa<graph::ReshapeOp>(op)) {
      op.setOperand(0, (*flat).getDefiningOp()->getOperand(0));
    } else if (Value result =
                   Unflattener(&op, flattenedRows(*flat), roles).replace(&op)) {
      op.getResult(0).replaceAllUsesWith(result);
      moved.insert(result);
    }
  }
}

} // namespace raddle
