// Packs matmul weights into panels, and moves each weight into its recipe.

#include "dialects/graph/Builder.h"
#include "dialects/graph/RoutingOps.h"
#include "passes/DeadOps.h"
#include "passes/codegen/Target.h"
#include "passes/schedule/Passes.h"
#include "passes/schedule/StoredValues.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

namespace raddle {
#define GEN_PASS_DEF_STOREWEIGHTSPASS
#include "passes/schedule/Passes.h.inc"

/// `[..., k, panels * width]` as `[..., panels, k, width]`.
static Value cutIntoPanels(graph::Builder &b, Value matrix, Size panels,
                           int64_t width) {
  Shape shape(graph::shapeOf(matrix).drop_back());
  shape.append({panels, b.size(width)});
  return b.swapDims(b.reshape(matrix, shape), -3, -2);
}

/// Only the last panel is padded, so that the others stay a view of the file
/// and can be streamed.
static Value packPanels(graph::Builder &b, Value matrix, int64_t width) {
  Size columns = graph::shapeOf(matrix).back();
  Size full = graph::floorDiv(columns, width);
  Size ragged = graph::ceilDiv(columns, width) - full;
  Value head = cutIntoPanels(b, b.slice(matrix, -1, b.size(0), full * width),
                             full, width);
  if (ragged.is(0))
    return head;
  Size rest = columns - full * width;
  Value tail =
      b.pad(b.slice(matrix, -1, full * width, rest), -1, b.size(0),
            ragged * width - rest, b.splat(0.0, graph::elementTypeOf(matrix)));
  return b.concat({head, cutIntoPanels(b, tail, ragged, width)}, -3);
}

static Value unpackPanels(graph::Builder &b, Value packed, Size columns) {
  Value rows = b.swapDims(packed, -3, -2);
  Shape shape(graph::shapeOf(rows));
  Size width = shape.pop_back_val();
  shape.back() = shape.back() * width;
  return b.slice(b.reshape(rows, shape), -1, b.size(0), columns);
}

/// Skips what leaves each element in its row and column.
static Value skipCastsAndBatching(Value matrix) {
  while (isa_and_present<graph::CastOp, graph::BroadcastOp>(
      matrix.getDefiningOp())) {
    Value input = matrix.getDefiningOp()->getOperand(0);
    if (graph::shapeOf(input).take_back(2) !=
        graph::shapeOf(matrix).take_back(2))
      break;
    matrix = input;
  }
  return matrix;
}

/// If `matrix` is a rearrangement of one of the `stored` tensors, takes that
/// out of the set, and returns the panels that all its users now read instead.
static Value repack(Value matrix, DenseSet<Value> &stored,
                    const Target &target) {
  SmallVector<Operation *> views; // From the matrix back to the source.
  Value source = matrix;
  while (!stored.contains(source)) {
    Operation *view = source.getDefiningOp();
    if (!isa_and_present<graph::ReshapeOp, graph::TransposeOp>(view) ||
        !schedule::fitsRecipe(view))
      return nullptr;
    views.push_back(view);
    source = view->getOperand(0);
  }
  stored.erase(source);
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(source.getUses()));

  graph::Builder b(source.getLoc(), source.getContext());
  b.setInsertionPointAfterValue(source);
  IRMapping clones;
  for (Operation *view : llvm::reverse(views))
    b.clone(*view, clones);
  // CUDA's libraries are quickest with the summed dimension innermost.
  Value plain = clones.lookupOrDefault(matrix);
  Value packed = target.isCuda ? b.swapDims(plain, -2, -1)
                               : packPanels(b, plain, target.panelColumns);
  Value unpacked = target.isCuda
                       ? b.swapDims(packed, -2, -1)
                       : unpackPanels(b, packed, graph::shapeOf(matrix).back());

  Value restored = unpacked;
  for (Operation *view : views) {
    if (auto transpose = dyn_cast<graph::TransposeOp>(view))
      restored = b.transpose(
          restored, invertPermutationVector(transpose.getPermutation()));
    else
      restored = b.reshape(restored, graph::shapeOf(view->getOperand(0)));
  }
  for (OpOperand *use : uses)
    use->set(restored);
  if (matrix != source)
    matrix.replaceAllUsesWith(unpacked);
  return packed;
}

static void storeWeights(Block &body, const Target &target) {
  eraseDeadOps(body);
  schedule::delayWideningCasts(body);
  DenseSet<Value> plain = schedule::chooseStoredValues(body);
  DenseSet<Value> packed;
  for (Operation &op : body)
    if (isa<graph::MatmulOp, graph::GroupedMatmulOp>(op))
      if (Value panels =
              repack(skipCastsAndBatching(op.getOperand(1)), plain, target))
        packed.insert(panels);

  for (Operation &op : body)
    for (Value tensor : op.getResults())
      if (plain.contains(tensor) || packed.contains(tensor))
        schedule::moveIntoRecipe(tensor);
  eraseDeadOps(body);
}

namespace {
struct StoreWeights : impl::StoreWeightsPassBase<StoreWeights> {
  using Base::Base;

  void runOnOperation() override {
    llvm::Expected<Target> target = Target::named(targetName);
    if (!target) {
      getOperation().emitError(llvm::toString(target.takeError()));
      return signalPassFailure();
    }
    try {
      for (Block &body : getOperation())
        storeWeights(body, *target);
    } catch (const graph::BuildError &error) {
      getOperation().emitError("cannot store the weights: ") << error.what();
      signalPassFailure();
    }
  }
};
} // namespace
} // namespace raddle
