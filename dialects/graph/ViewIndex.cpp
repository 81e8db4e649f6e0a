// Follows a position through views.

#include "dialects/graph/ViewIndex.h"

namespace raddle::graph {

Size linearize(MLIRContext *context, ArrayRef<Size> index,
               ArrayRef<Size> shape) {
  Size offset = constantSize(context, 0);
  for (auto [position, extent] : llvm::zip_equal(index, shape))
    offset = offset * extent + position;
  return offset;
}

Index delinearize(Size offset, ArrayRef<Size> shape) {
  Index index(shape.size(), constantSize(offset.getContext(), 0));
  size_t major =
      llvm::find_if(shape, [](Size s) { return !s.is(1); }) - shape.begin();
  if (major == shape.size())
    return index;
  for (size_t dim = shape.size() - 1; dim > major; --dim) {
    Size rest = floorDiv(offset, shape[dim]);
    index[dim] = offset - rest * shape[dim];
    offset = rest;
  }
  index[major] = offset;
  return index;
}

Index sourceIndex(Operation *op, ArrayRef<Size> index) {
  ArrayRef<Size> from = shapeOf(op->getOperand(0)),
                 to = shapeOf(op->getResult(0));
  if (isa<ReshapeOp>(op))
    return delinearize(linearize(op->getContext(), index, to), from);
  Index source(index);
  if (auto transpose = dyn_cast<TransposeOp>(op)) {
    for (auto [position, dim] :
         llvm::zip_equal(index, transpose.getPermutation()))
      source[dim] = position;
  } else if (auto slice = dyn_cast<SliceOp>(op)) {
    source[slice.getDim()] =
        slice.getStart() + index[slice.getDim()] * slice.getStep();
  } else if (auto windows = dyn_cast<WindowsOp>(op)) {
    int64_t dim = windows.getDim();
    source[dim] = index[dim] * windows.getStride() +
                  index[dim + 1] * windows.getDilation();
    source.erase(source.begin() + dim + 1);
  } else {
    for (auto [position, extent] : llvm::zip_equal(source, from))
      if (extent.is(1))
        position = constantSize(op->getContext(), 0);
  }
  return source;
}

Value behindViews(Value tensor, Index &index) {
  for (Operation *op = tensor.getDefiningOp(); op && op->hasTrait<View>();
       op = tensor.getDefiningOp()) {
    index = sourceIndex(op, index);
    tensor = op->getOperand(0);
  }
  return tensor;
}

Value beforeReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

} // namespace raddle::graph
