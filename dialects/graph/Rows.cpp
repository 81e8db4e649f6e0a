// Finds the operations that work on each row alone, and rebuilds them.

#include "dialects/graph/Rows.h"

#include "dialects/graph/Positions.h"
#include "dialects/graph/RoutingOps.h"

#include "llvm/ADT/TypeSwitch.h"

namespace raddle::graph {

/// Whether the first indices of `op` just count its rows.
static bool staysInRows(GatherOp op, size_t rank) {
  if (op.getDim() != 0 || op.getIndices().size() <= rank)
    return false;
  ArrayRef<Size> shape = shapeOf(op.getIndices().front());
  if (shape.size() < rank ||
      shapeOf(op.getSource()).take_front(rank) != shape.take_front(rank))
    return false;
  Index index;
  for (auto [dim, extent] : llvm::enumerate(shape))
    index.push_back(extent.is(1) ? constantSize(op.getContext(), 0)
                                 : indexSize("i" + Twine(dim), extent));
  return llvm::all_of(llvm::seq(rank), [&](size_t dim) {
    return integerAt(op.getIndices()[dim], index) == index[dim];
  });
}

static bool repeatsOneRow(BroadcastOp op, size_t rank) {
  return llvm::all_of(shapeOf(op.getInput()).take_front(rank),
                      [](Size extent) { return extent.is(1); });
}

std::optional<SmallVector<OpOperand *>> rowOperands(Operation *op,
                                                    size_t rank) {
  using Operands = std::optional<SmallVector<OpOperand *>>;
  if (!isa_and_present<FactoredOpInterface>(op) ||
      shapeOf(op->getResult(0)).size() < rank)
    return std::nullopt;
  ArrayRef<Size> shape = shapeOf(op->getResult(0));
  SmallVector<OpOperand *> all(llvm::make_pointer_range(op->getOpOperands()));
  auto allIf = [&](bool holds) { return holds ? Operands(all) : std::nullopt; };
  auto isInRow = [&](size_t dim) { return dim >= rank; };
  auto keepsRows = [&] {
    return shapeOf(op->getOperand(0)).take_front(rank) ==
           shape.take_front(rank);
  };
  return llvm::TypeSwitch<Operation *, Operands>(op)
      .Case([&](SplatOp) { return all; })
      .Case([&](ReshapeOp) { return allIf(keepsRows()); })
      .Case([&](BroadcastOp broadcast) {
        if (keepsRows())
          return Operands(all);
        all.clear();
        return allIf(repeatsOneRow(broadcast, rank));
      })
      .Case<SliceOp, ConcatOp>(
          [&](auto along) { return allIf(isInRow(along.getDim())); })
      .Case([&](ReduceOp reduce) {
        return allIf(isInRow(reduce.getDims().front()));
      })
      .Case<ArgsortOp, CumsumOp, NormOp, RotaryOp, SoftmaxOp>(
          [&](Operation *) { return allIf(shape.size() > rank); })
      .Case<MatmulOp, RoutedMatmulOp>([&](auto product) {
        all.erase(all.begin() + 1);
        return allIf(
            shape.size() > rank &&
            (isa<RoutedMatmulOp>(op) || shapeOf(product.getRhs()).size() == 2));
      })
      .Case([&](GatherOp gather) {
        if (staysInRows(gather, rank))
          all.erase(all.begin() + 1, all.begin() + 1 + rank);
        else
          all.erase(all.begin());
        return allIf(gather.getDim() == 0 &&
                     shapeOf(gather.getIndices().front()).size() >= rank);
      })
      .Default([&](Operation *) { return allIf(op->hasTrait<Pointwise>()); });
}

Shape shapeWithRows(Value tensor, size_t rank, ArrayRef<Size> rows) {
  Shape shape(rows);
  llvm::append_range(shape, shapeOf(tensor).drop_front(rank));
  return shape;
}

Value rebuildOnRows(Builder &b, Operation *op, size_t rank, ArrayRef<Size> rows,
                    function_ref<Value(Value)> rearrange) {
  Value result = op->getResult(0);
  Shape shape = shapeWithRows(result, rank, rows);
  SmallVector<Value> operands(op->getOperands());
  SmallVector<OpOperand *> moving = *rowOperands(op, rank);
  for (OpOperand *operand : moving)
    operands[operand->getOperandNumber()] = rearrange(operand->get());

  if (isa<BroadcastOp>(op) && moving.empty())
    return b.broadcast(
        b.reshape(operands[0], shapeOf(operands[0]).drop_front(rank)), shape);
  if (auto gather = dyn_cast<GatherOp>(op);
      gather && staysInRows(gather, rank)) {
    auto *counters =
        operands.erase(operands.begin() + 1, operands.begin() + 1 + rank);
    Shape indexShape(shapeOf(*counters));
    for (int64_t dim : llvm::reverse(llvm::seq(std::ssize(rows))))
      operands.insert(operands.begin() + 1, b.iota(indexShape, dim));
  }

  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(TensorType::get(shape, elementTypeOf(result)));
  int64_t shift = std::ssize(rows) - static_cast<int64_t>(rank);
  llvm::TypeSwitch<Operation *>(copy)
      .Case<SliceOp, ConcatOp>(
          [&](auto along) { along.setDim(along.getDim() + shift); })
      .Case([&](ReduceOp reduce) {
        reduce.setDims(llvm::map_to_vector(
            reduce.getDims(), [&](int64_t dim) { return dim + shift; }));
      });
  return copy->getResult(0);
}

llvm::SetVector<Value> rowSources(Value tensor, size_t rank,
                                  function_ref<bool(Operation *)> passes) {
  constexpr size_t kMostValues = 256;
  llvm::SetVector<Value> values;
  values.insert(tensor);
  for (size_t i = 0; i < values.size(); ++i) {
    if (i == kMostValues)
      return {};
    Operation *op = values[i].getDefiningOp();
    if (auto operands = rowOperands(op, rank); operands && passes(op))
      for (OpOperand *operand : *operands)
        values.insert(operand->get());
  }
  return values;
}

} // namespace raddle::graph
