// The gradients of views and joins, which are views, joins and sums.

#include "dialects/graph/gradients/Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace raddle::graph {

static void pullBack(ReshapeOp op, Value gradient, Adjoints &adjoints) {
  adjoints.add(op.getInput(), [&] {
    return adjoints.b.reshape(gradient, shapeOf(op.getInput()));
  });
}

static void pullBack(TransposeOp op, Value gradient, Adjoints &adjoints) {
  adjoints.add(op.getInput(), [&]() -> Value {
    auto inner = gradient.getDefiningOp<TransposeOp>();
    if (inner && inner.getPermutation() == op.getPermutation())
      return inner.getInput();
    return adjoints.b.transpose(gradient,
                                invertPermutationVector(op.getPermutation()));
  });
}

static void pullBack(BroadcastOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  SmallVector<int64_t> repeated;
  for (auto [dim, extent] : llvm::enumerate(shapeOf(op.getInput())))
    if (extent != shapeOf(op)[dim])
      repeated.push_back(dim);
  adjoints.add(op.getInput(), [&] {
    return b.reduce(ReduceKind::Sum, b.widen(gradient), repeated);
  });
}

static void pullBack(ConcatOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  Size start = b.size(0);
  for (Value piece : op.getInputs()) {
    Size extent = shapeOf(piece)[op.getDim()];
    adjoints.add(piece,
                 [&] { return b.slice(gradient, op.getDim(), start, extent); });
    start = start + extent;
  }
}

static Value padWithZeros(Builder &b, Value tensor, int64_t dim, Size low,
                          Size high) {
  return b.pad(tensor, dim, low, high, b.splat(0.0, elementTypeOf(tensor)));
}

/// Puts `step - 1` zeros between neighbours along `dim`.
static Value spread(Builder &b, Value tensor, int64_t dim, int64_t step) {
  Shape shape(shapeOf(tensor));
  if (step == 1 || shape[dim].is(1))
    return tensor;
  Size span = maxOf((shape[dim] - 1) * step + 1, 0);
  shape[dim] = shape[dim] * step;
  Value spaced = padWithZeros(b, b.unsqueeze(tensor, dim + 1), dim + 1,
                              b.size(0), b.size(step - 1));
  return b.slice(b.reshape(spaced, shape), dim, b.size(0), span);
}

static void pullBack(SliceOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  int64_t dim = op.getDim(), step = op.getStep();
  Size start = op.getStart(), count = shapeOf(op)[dim];
  if (count.is(0))
    return;
  if (step < 0) {
    gradient = reverse(b, gradient, dim);
    // An empty slice has no last element.
    start = minOf(maxOf(start + (count - 1) * step, 0),
                  shapeOf(op.getInput())[dim]);
  }
  adjoints.add(
      op.getInput(),
      GradientSum::Slab{spread(b, gradient, dim, std::abs(step)), dim, start});
}

/// Each element sums what its windows give it, so nothing is scattered. With a
/// row of taps for each position, and the taps reversed, those terms lie along
/// a diagonal, which is a window over the flattened rows.
static Value sumOverlaps(Builder &b, WindowsOp op, Value gradient,
                         int64_t width) {
  int64_t dim = op.getDim(), dilation = op.getDilation();
  Shape shape(shapeOf(op.getInput()));
  Size extent = shape[dim], reach = b.size((width - 1) * dilation);
  Value rows = spread(b, reverse(b, gradient, dim + 1), dim, op.getStride());
  rows = padWithZeros(b, rows, dim, reach, extent - shapeOf(rows)[dim]);
  shape[dim] = (extent + reach) * width;
  Value diagonals = b.windows(b.reshape(rows, shape), dim, b.size(width), width,
                              dilation * width + 1);
  return b.squeeze(b.reduce(ReduceKind::Sum, b.widen(diagonals), dim + 1),
                   dim + 1);
}

static void pullBack(WindowsOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  int64_t dim = op.getDim();
  Shape grid(shapeOf(op).slice(dim, 2));
  if (grid[1].is(op.getStride()) && op.getDilation() == 1) {
    Shape shape(shapeOf(op.getInput()));
    shape[dim] = grid[0] * grid[1];
    return adjoints.add(
        op.getInput(),
        GradientSum::Slab{b.reshape(gradient, shape), dim, b.size(0)});
  }
  if (std::optional<int64_t> width = grid[1].asConstant(); width > 0)
    return adjoints.add(op.getInput(),
                        [&] { return sumOverlaps(b, op, gradient, *width); });
  Value starts = b.mul(b.iota(grid, 0), op.getStride());
  Value positions = b.add(starts, b.mul(b.iota(grid, 1), op.getDilation()));
  adjoints.add(op.getInput(),
               GradientSum::Scattered{gradient, {positions}, dim});
}

void attachViewGradients(MLIRContext &context) {
  attachGradient<ReshapeOp, pullBack>(context);
  attachGradient<TransposeOp, pullBack>(context);
  attachGradient<BroadcastOp, pullBack>(context);
  attachGradient<ConcatOp, pullBack>(context);
  attachGradient<SliceOp, pullBack>(context);
  attachGradient<WindowsOp, pullBack>(context);
}

} // namespace raddle::graph
