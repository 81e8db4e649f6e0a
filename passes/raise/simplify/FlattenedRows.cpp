// A loss is usually taken over a batch and a sequence that were flattened into
// one dimension. Only a major dimension can be sharded, so this takes them
// apart again, from the final sum back to the reshapes.

#include "dialects/graph/Training.h"
#include "passes/raise/DimGroups.h"
#include "passes/raise/simplify/Families.h"

namespace raddle::raising {

/// The operands of `op` that have the same rows as its result, if it computes
/// each row from those alone. The rows are the first dimension.
static OperandRange rowOperands(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op);
      gather && gather.getDim() == 0 &&
      !shapeOf(gather.getIndices()[0]).empty())
    return gather.getIndices();
  bool keepsRows = op->hasTrait<Pointwise>();
  if (isa<ReshapeOp, BroadcastOp, ReduceOp>(op))
    keepsRows = shapeOf(op->getOperand(0)).take_front() ==
                shapeOf(op->getResult(0)).take_front();
  return op->getOperands().take_front(keepsRows ? op->getNumOperands() : 0);
}

/// The values that the rows of `tensor` come from, or nothing if they are many.
static llvm::SetVector<Value> traceRows(Value tensor) {
  constexpr size_t kMaxValues = 256;
  llvm::SetVector<Value> values;
  values.insert(tensor);
  for (size_t i = 0; i < values.size() && i < kMaxValues; ++i)
    if (Operation *op = values[i].getDefiningOp())
      values.insert_range(rowOperands(op));
  return values.size() < kMaxValues ? values : llvm::SetVector<Value>();
}

/// The dimensions that a reshape among `values` merges into the rows.
static ArrayRef<Size> findMergedDims(ArrayRef<Value> values) {
  for (Value value : values)
    if (auto reshape = value.getDefiningOp<ReshapeOp>())
      if (ArrayRef<Size> dims = flattenedDims(shapeOf(reshape.getInput()),
                                              shapeOf(value).front());
          nonUnitDims(dims).size() > 1)
        return dims;
  return {};
}

namespace {
struct Unflattener {
  Unflattener(ArrayRef<Size> dims, RuleBuilder &b) : dims(dims), b(b) {}

  /// `tensor`, with `dims` in place of its first dimension.
  Value unflatten(Value tensor) {
    if (!done.contains(tensor)) {
      Value result = build(tensor);
      done[tensor] = result;
    }
    return done.at(tensor);
  }

  Value reduce(ReduceOp op) {
    SmallVector<int64_t> reduced;
    for (int64_t dim : op.getDims())
      llvm::append_range(reduced,
                         llvm::seq(dim == 0 ? 0 : dim + std::ssize(dims) - 1,
                                   dim + std::ssize(dims)));
    return b.reduce(op.getKind(), unflatten(op.getInput()), reduced);
  }

  Value build(Value tensor) {
    Shape shape(dims);
    llvm::append_range(shape, shapeOf(tensor).drop_front());
    Operation *op = tensor.getDefiningOp();
    if (!op || rowOperands(op).empty())
      return b.reshape(tensor, shape);
    if (auto reduction = dyn_cast<ReduceOp>(op))
      return reduce(reduction);
    OperandRange rows = rowOperands(op);
    SmallVector<Value> operands(op->getOperands().drop_back(rows.size()));
    for (Value operand : rows)
      operands.push_back(unflatten(operand));
    return b.rebuild(op, operands, shape);
  }

  ArrayRef<Size> dims;
  RuleBuilder &b;
  DenseMap<Value, Value> done;
};
} // namespace

static Value sumUnflattenedRows(ReduceOp op, RuleBuilder &b) {
  if (!op.getType().getNumElements().is(1) || op.getDims().empty() ||
      op.getDims().front() != 0)
    return {};
  ArrayRef<Size> dims = findMergedDims(traceRows(op.getInput()).getArrayRef());
  if (dims.empty())
    return {};
  if (!isTraining(op))
    return b.decline("it would change the order of a sum in inference");
  return b.reshape(Unflattener(dims, b).reduce(op), shapeOf(op));
}

void addFlattenedRowRules(RuleSet &rules) { rules.add(sumUnflattenedRows); }

} // namespace raddle::raising
