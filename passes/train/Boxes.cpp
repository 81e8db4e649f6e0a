// Finds the parts of a weight that one rank's program reads.

#include "passes/train/Boxes.h"

#include "dialects/dist/Mesh.h"
#include "dialects/graph/Builder.h"
#include "passes/DeadOps.h"
#include "passes/Rebuild.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace raddle::train {
using namespace graph;

/// The dimension of its operand that `op` turns into `dim`, if slicing the one
/// is slicing the other.
static std::optional<int64_t> dimBefore(Operation *op, int64_t dim) {
  if (isa<CastOp>(op))
    return dim;
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return transpose.getPermutation()[dim];
  if (!isa<ReshapeOp>(op))
    return std::nullopt;
  ArrayRef<Size> from = shapeOf(op->getOperand(0)),
                 to = shapeOf(op->getResult(0));
  Size inner = product(op->getContext(), to.drop_front(dim + 1));
  for (auto [source, extent] : llvm::enumerate(from))
    if (extent == to[dim] &&
        product(op->getContext(), from.drop_front(source + 1)) == inner)
      return source;
  return std::nullopt;
}

static bool rearrangesWeight(Operation *op) {
  while (isa_and_present<CastOp, TransposeOp, ReshapeOp, SliceOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<WeightOp>(op);
}

static Value sliceEarly(graph::Builder &b, Value tensor, int64_t dim,
                        Size start, Size extent) {
  Operation *op = tensor.getDefiningOp();
  std::optional<int64_t> source = dimBefore(op, dim);
  Shape shape(shapeOf(tensor));
  shape[dim] = extent;
  auto type = graph::TensorType::get(shape, elementTypeOf(tensor));
  if (!source)
    return SliceOp::create(b, type, tensor, dim, start, /*step=*/1);
  Value input = sliceEarly(b, op->getOperand(0), *source, start, extent);
  return rebuild(b, op, input, shape);
}

void sliceWeightsFirst(func::FuncOp function) {
  for (SliceOp slice : llvm::to_vector(function.getOps<SliceOp>())) {
    if (slice.getStep() != 1 || !rearrangesWeight(slice))
      continue;
    graph::Builder b(slice.getLoc(), slice);
    slice.replaceAllUsesWith(sliceEarly(b, slice.getInput(), slice.getDim(),
                                        slice.getStart(),
                                        shapeOf(slice)[slice.getDim()]));
  }
  eraseDeadOps(function.front());
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

/// Only the lowering to one rank starts a slice at a device's coordinate.
static bool isShard(SliceOp slice) {
  dist::MeshAttr mesh = dist::getMesh(slice);
  auto symbols = symbolsOf(slice.getStart());
  return !symbols.empty() && llvm::all_of(symbols, [&](Size symbol) {
    return dist::axisOfCoordinate(mesh, symbol) &&
           symbol != dist::coordinate(mesh, dist::kMicrobatchAxis);
  });
}

/// The users of `tensor`, if they partition it.
static SmallVector<SliceOp> findPartition(Value tensor) {
  SmallVector<SliceOp> slices;
  for (Operation *user : tensor.getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    if (!slice || slice.getStep() != 1 ||
        (!slices.empty() && slice.getDim() != slices.front().getDim()))
      return {};
    slices.push_back(slice);
  }
  if (slices.empty() || (slices.size() == 1 && isShard(slices.front())))
    return slices;

  llvm::sort(slices, [](SliceOp lhs, SliceOp rhs) {
    return lhs.getStart().asConstant() < rhs.getStart().asConstant();
  });
  int64_t dim = slices.front().getDim(), end = 0;
  for (SliceOp slice : slices) {
    std::optional<int64_t> extent = shapeOf(slice)[dim].asConstant();
    if (!slice.getStart().is(end) || !extent)
      return {};
    end += *extent;
  }
  return shapeOf(tensor)[dim].is(end) ? slices : SmallVector<SliceOp>();
}

static void addBoxes(const Box &whole, SmallVector<Box> &boxes) {
  SmallVector<SliceOp> parts = findPartition(whole.tensor);
  if (parts.empty())
    boxes.push_back(whole);
  for (SliceOp slice : parts) {
    Box part{slice, whole.start};
    part.start[slice.getDim()] = part.start[slice.getDim()] + slice.getStart();
    addBoxes(part, boxes);
  }
}

SmallVector<Box> findBoxes(WeightOp weight) {
  SmallVector<Box> boxes;
  addBoxes({weight, Shape(shapeOf(weight).size(),
                          constantSize(weight.getContext(), 0))},
           boxes);
  return boxes;
}

} // namespace raddle::train
