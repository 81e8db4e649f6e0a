// Finds how the operands of a matrix product lie in memory.

#include "passes/codegen/MatmulOperands.h"

#include "dialects/graph/RoutingOps.h"

namespace raddle::codegen {

/// `tensor` without a cast that loading it does anyway.
static Value beforeWidening(Value tensor) {
  auto cast = tensor.getDefiningOp<graph::CastOp>();
  if (cast && cast.getType().getElementType().isF32() &&
      registerType(graph::elementTypeOf(cast.getInput())).isF32())
    return cast.getInput();
  return tensor;
}

/// The dimensions that were flattened into the last one of `tensor`, such as
/// the taps and the channels of a convolution's windows.
static Shape unflattenLast(Value tensor) {
  Size last = graph::shapeOf(tensor).back();
  ArrayRef<Size> source =
      graph::shapeOf(beforeReshapes(beforeWidening(tensor)));
  Shape factors;
  for (Size extent : llvm::reverse(source)) {
    if (extent.is(1))
      continue;
    factors.insert(factors.begin(), extent);
    if (graph::product(last.getContext(), factors) == last)
      return factors;
  }
  return {last};
}

MatmulOperands::MatmulOperands(KernelEmitter &emitter, Operation *op)
    : emitter(emitter), indices(emitter.indices), op(op),
      lhs(op->getOperand(0)), rhs(beforeWidening(op->getOperand(1))),
      result(op->getResult(0)),
      type(registerType(graph::elementTypeOf(result))),
      rhsElementBytes(storageBytes(graph::elementTypeOf(rhs))),
      zero(indices.constant(0)),
      batchShape(graph::shapeOf(isa<graph::GroupedOuterOp>(op) ? result : rhs)
                     .drop_back(2)),
      rowShape(graph::shapeOf(lhs).drop_back().drop_front(
          isa<graph::MatmulOp>(op) ? batchShape.size() : 0)),
      rows(graph::product(op->getContext(), rowShape)),
      depth(graph::typeOf(rhs).getDim(-2)),
      columns(graph::typeOf(rhs).getDim(-1)) {
  Index anyBatch;
  for (auto [i, extent] : llvm::enumerate(batchShape))
    anyBatch.push_back(indexSize("batch" + Twine(i), extent));
  Matrix wholeLhs = lhsMatrix(anyBatch, {zero, rows}, {zero, depth});
  Matrix wholeRhs{rhs, depth, columns, [&](Size k, Size column) {
                    return rhsIndex(anyBatch, k, column);
                  }};
  lhsRowStride = wholeLhs.rowStride(emitter);
  rhsRowStride = wholeRhs.rowStride(emitter);
  rhsColumnStride = wholeRhs.columnStride(emitter);
  readsLhs = graph::elementTypeOf(lhs) == type &&
             wholeLhs.columnStride(emitter) == indices.constant(1);
  readsRhs = isInPanels(anyBatch);
}

Index MatmulOperands::indexInRow(Value tensor, ArrayRef<Size> batch, Size row,
                                 Size column) const {
  Index index(
      batch.take_front(graph::shapeOf(tensor).size() - rowShape.size() - 1));
  index.append(delinearize(indices.assumeBelow(row, rows), rowShape));
  index.push_back(column);
  return index;
}

Matrix MatmulOperands::lhsMatrix(ArrayRef<Size> batch, Span rowSpan,
                                 Span depthSpan) const {
  auto indexOf = [=, this](Size row, Size k) {
    return indexInRow(lhs, batch, rowSpan.first + row, depthSpan.first + k);
  };
  Matrix matrix{lhs, rowSpan.count, depthSpan.count, indexOf};
  if (depthSpan.count == depth)
    matrix.columnShape = unflattenLast(lhs);
  return matrix;
}

Index MatmulOperands::rhsIndex(ArrayRef<Size> batch, Size k,
                               Size column) const {
  Index index(batch.take_front(graph::shapeOf(rhs).size() - 2));
  index.append({k, column});
  return index;
}

/// Whether the right side lies in panels, the last of which can be read whole
/// too.
bool MatmulOperands::isInPanels(ArrayRef<Size> batch) {
  int64_t width = emitter.target.panelColumns;
  Size panel = indexSize("panel", ceilDiv(columns, width));
  Size column = indexSize("column", indices.constant(width));
  Size k = indexSize("k", depth);
  std::optional<Address> address =
      emitter.addressOf(rhs, rhsIndex(batch, k, panel * width + column));
  if (!address)
    return false;
  auto alongRow = linearIn(address->offset, column);
  auto alongColumn = linearIn(address->offset, k);
  if (!alongRow || !alongRow->slope.is(1) || !alongColumn ||
      !alongColumn->slope.is(width))
    return false;
  // If the argument consists of whole panel rows, it holds all of any that
  // starts in it.
  Value argument = rhs;
  while (Operation *view = argument.getDefiningOp())
    argument = view->getOperand(0);
  return mod(alongRow->offset, width).is(0) &&
         mod(graph::typeOf(argument).getNumElements(), width).is(0);
}

Partition MatmulOperands::slabsOf(Size summedDepth) const {
  if (readsLhs || (isa<graph::MatmulOp>(op) && unflattenLast(lhs).size() > 1) ||
      provablyAtMost(depth, indices.constant(kSlabDepth)))
    return {summedDepth, summedDepth, indices.constant(1)};
  return {summedDepth, kSlabDepth};
}

} // namespace raddle::codegen
