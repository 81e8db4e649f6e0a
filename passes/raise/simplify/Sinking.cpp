// Transposes and reshapes of a matmul's result sink towards the outputs. What
// they pass becomes the matmul's epilogue, and they mostly end by cancelling
// against the views before the next matmul.

#include "passes/raise/DimGroups.h"
#include "passes/raise/simplify/Families.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace raddle::raising {

/// Whether a matmul is among the nearest ancestors of `tensor`, going only
/// through the operations that `passes` allows.
static bool reachesMatmul(Value tensor,
                          function_ref<bool(Operation *)> passes) {
  constexpr size_t kMaxAncestors = 64;
  llvm::SmallSetVector<Value, 16> ancestors;
  ancestors.insert(tensor);
  for (size_t i = 0; i < std::min(ancestors.size(), kMaxAncestors); ++i) {
    Operation *op = ancestors[i].getDefiningOp();
    if (isa_and_present<MatmulOp, AttentionOp>(op))
      return true;
    if (op && passes(op))
      ancestors.insert_range(op->getOperands());
  }
  return false;
}

static bool isEpilogue(Value tensor) {
  return reachesMatmul(tensor,
                       [](Operation *op) { return op->hasTrait<Pointwise>(); });
}

/// Masks and tables stay in the layout that their readers asked for. So does a
/// view that is about to merge with its input.
static bool shouldSink(Operation *view) {
  Operation *input = view->getOperand(0).getDefiningOp();
  return input && input->getName() != view->getName() &&
         !isa<BroadcastOp>(input) &&
         reachesMatmul(view->getOperand(0), [](Operation *) { return true; });
}

/// Whether `op` works along its last dimension, and on each row alone.
static bool isRowwise(Operation *op) {
  return isa<NormOp, SoftmaxOp, RotaryOp, CumsumOp>(op);
}

//===----------------------------------------------------------------------===//
// Transposes
//===----------------------------------------------------------------------===//

/// Whether transposing `tensor` leaves no large transpose to do at run time.
static bool transposesForFree(Value tensor, ArrayRef<int64_t> permutation) {
  if (keepsOrder(shapeOf(tensor), permutation) || isWeight(tensor))
    return true;
  if (auto transpose = tensor.getDefiningOp<TransposeOp>())
    return keepsOrder(
        shapeOf(transpose.getInput()),
        applyPermutation(transpose.getPermutation(), permutation));
  return isa_and_present<SplatOp, BroadcastOp, ConstantOp>(
      tensor.getDefiningOp());
}

/// Rebuilds `op` in the layout from before `transpose`.
static Value buildUntransposed(Operation *op, TransposeOp transpose,
                               RuleBuilder &b) {
  ArrayRef<int64_t> sourceDim = transpose.getPermutation();
  SmallVector<int64_t> inverse = invertPermutationVector(sourceDim);
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(b.transpose(operand, inverse));
  if (auto concat = dyn_cast<ConcatOp>(op))
    return b.concat(operands, sourceDim[concat.getDim()]);
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    SmallVector<int64_t> dims;
    for (int64_t dim : reduce.getDims())
      dims.push_back(sourceDim[dim]);
    llvm::sort(dims);
    return b.reduce(reduce.getKind(), operands.front(), dims);
  }
  return b.rebuild(op, operands, shapeOf(operands.front()));
}

static Value sinkTranspose(Operation *op, RuleBuilder &b) {
  bool isPointwise = op->hasTrait<Pointwise>();
  if (!isPointwise && !isRowwise(op) && !isa<ConcatOp, ReduceOp>(op))
    return {};
  for (Value operand : op->getOperands()) {
    auto transpose = operand.getDefiningOp<TransposeOp>();
    if (!transpose || !shouldSink(transpose))
      continue;
    ArrayRef<int64_t> permutation = transpose.getPermutation();
    if (isRowwise(op) && permutation.back() + 1 != std::ssize(permutation))
      continue;
    SmallVector<int64_t> inverse = invertPermutationVector(permutation);
    bool isFree = llvm::all_of(op->getOperands(), [&](Value other) {
      return transposesForFree(other, inverse);
    });
    // To become an epilogue is worth transposing the other operands. The result
    // is an epilogue, so those transposes do not sink in their turn.
    if (isFree || (isPointwise && isEpilogue(transpose.getInput()) &&
                   llvm::none_of(op->getOperands(), isEpilogue)))
      return b.transpose(buildUntransposed(op, transpose, b), permutation);
  }
  return {};
}

static Value windowsBeforeTranspose(WindowsOp op, RuleBuilder &b) {
  auto transpose = op.getInput().getDefiningOp<TransposeOp>();
  if (!transpose || !shouldSink(transpose))
    return {};
  int64_t split = transpose.getPermutation()[op.getDim()];
  SmallVector<int64_t> permutation;
  for (int64_t dim : transpose.getPermutation()) {
    if (dim <= split)
      permutation.push_back(dim);
    if (dim >= split)
      permutation.push_back(dim + 1);
  }
  Value windows = WindowsOp::create(
      b,
      graph::TensorType::get(
          applyPermutation(shapeOf(op), invertPermutationVector(permutation)),
          elementTypeOf(op)),
      transpose.getInput(), split, op.getStride(), op.getDilation());
  return b.transpose(windows, permutation);
}

static Value sliceBeforeTranspose(SliceOp op, RuleBuilder &b) {
  auto transpose = op.getInput().getDefiningOp<TransposeOp>();
  if (!transpose)
    return {};
  ArrayRef<int64_t> permutation = transpose.getPermutation();
  return b.transpose(b.slice(transpose.getInput(), permutation[op.getDim()],
                             op.getStart(), shapeOf(op)[op.getDim()],
                             op.getStep()),
                     permutation);
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

/// Whether reshaping `tensor` leaves no new reshape of computed data, which
/// could merge dimensions that sharding needs apart.
static bool reshapesForFree(Value tensor, ArrayRef<Size> shape) {
  if (auto broadcast = tensor.getDefiningOp<BroadcastOp>())
    return shapeBeforeBroadcast(shapeOf(broadcast.getInput()), shapeOf(tensor),
                                shape)
        .has_value();
  auto reshape = tensor.getDefiningOp<ReshapeOp>();
  return (reshape && shapeOf(reshape.getInput()) == shape) ||
         isWeight(tensor) ||
         isa_and_present<SplatOp, ConstantOp>(tensor.getDefiningOp());
}

static bool endsInReduction(Operation *op) {
  if (op->hasTrait<Pointwise>() && op->hasOneUse())
    op = *op->user_begin();
  return isa<ReduceOp>(op);
}

static Value sinkReshape(Operation *op, RuleBuilder &b) {
  if (!op->hasTrait<Pointwise>() && !isRowwise(op))
    return {};
  for (Value operand : op->getOperands()) {
    auto reshape = operand.getDefiningOp<ReshapeOp>();
    if (!reshape || !shouldSink(reshape))
      continue;
    if (llvm::any_of(reshape->getUsers(), endsInReduction))
      return b.decline("a reduction and the work around it share one shape");
    ArrayRef<Size> shape = shapeOf(reshape.getInput());
    if (isRowwise(op) && shape.take_back() != shapeOf(operand).take_back())
      continue;
    if (!llvm::all_of(op->getOperands(), [&](Value other) {
          return reshapesForFree(other, shape);
        }))
      continue;
    SmallVector<Value> operands;
    for (Value other : op->getOperands())
      operands.push_back(b.reshape(other, shape));
    return b.reshape(b.rebuild(op, operands, shape), shapeOf(operand));
  }
  return {};
}

/// Applies to the major part of a dimension that the reshape keeps or splits.
static Value sliceBeforeReshape(SliceOp op, RuleBuilder &b) {
  auto reshape = op.getInput().getDefiningOp<ReshapeOp>();
  if (!reshape)
    return {};
  int64_t dim = op.getDim(), step = op.getStep();
  for (const DimGroup &group :
       groupDims(shapeOf(reshape.getInput()), shapeOf(reshape))) {
    if (group.to.front() != dim || group.from.size() > 1 ||
        (group.to.size() > 1 && step != 1))
      continue;
    Size minor = b.size(1);
    for (int64_t other : llvm::drop_begin(group.to))
      minor = minor * shapeOf(op)[other];
    return b.reshape(b.slice(reshape.getInput(), group.from.front(),
                             op.getStart() * minor, shapeOf(op)[dim] * minor,
                             step),
                     shapeOf(op));
  }
  return {};
}

void addSinkingRules(RuleSet &rules) {
  rules.add(sinkTranspose, windowsBeforeTranspose, sliceBeforeTranspose,
            sinkReshape, sliceBeforeReshape);
}

} // namespace raddle::raising
