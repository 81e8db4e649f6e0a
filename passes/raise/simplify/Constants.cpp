// Folds operations on splats and small constants. Weights are never folded.

#include "passes/raise/simplify/Families.h"
#include "passes/raise/simplify/Number.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace raddle::raising {

/// A larger result is cheaper to compute than to keep in the compiler.
constexpr int64_t kMaxFoldedElements = 1024;

static Value foldEmpty(Operation *op, RuleBuilder &b) {
  Value result = op->getResult(0);
  if (isa<SplatOp>(op) ||
      llvm::none_of(shapeOf(result), [](Size extent) { return extent.is(0); }))
    return {};
  return b.splatLike(result, 0);
}

static Value foldUniformConstant(ConstantOp op, RuleBuilder &b) {
  if (!op.getValue().isSplat())
    return {};
  return b.splat(cast<TypedAttr>(op.getValue().getSplatValue<Attribute>()),
                 shapeOf(op));
}

static Value foldSplats(Operation *op, RuleBuilder &b) {
  SmallVector<TypedAttr, 3> values;
  for (Value operand : op->getOperands()) {
    auto splat = operand.getDefiningOp<SplatOp>();
    if (!splat)
      return {};
    values.push_back(splat.getValue());
  }
  Value result = op->getResult(0);
  if ((op->hasTrait<View>() || isa<ConcatOp>(op)) && llvm::all_equal(values))
    return b.splat(values.front(), shapeOf(result));
  if (!op->hasTrait<Pointwise>())
    return {};
  std::optional<Number> number =
      evaluatePointwise(op, llvm::map_to_vector(values, toNumber));
  if (!number)
    return b.decline("only run time can compute it");
  return b.splat(toAttribute(*number, elementTypeOf(result)), shapeOf(result));
}

static bool isKnown(Value tensor) {
  if (auto broadcast = tensor.getDefiningOp<BroadcastOp>())
    tensor = broadcast.getInput();
  return isa_and_present<SplatOp, ConstantOp>(tensor.getDefiningOp());
}

/// The element at `index` of a tensor that is known.
static Attribute elementAt(Value tensor, ArrayRef<int64_t> index) {
  if (auto broadcast = tensor.getDefiningOp<BroadcastOp>())
    tensor = broadcast.getInput();
  if (auto splat = tensor.getDefiningOp<SplatOp>())
    return splat.getValue();
  DenseElementsAttr elements = tensor.getDefiningOp<ConstantOp>().getValue();
  int64_t position = 0;
  for (auto [i, extent] : llvm::zip(index, elements.getType().getShape()))
    position = position * extent + (extent == 1 ? 0 : i);
  return elements.getValues<Attribute>()[position];
}

/// One element of the result of `op`, whose operands are known and of static
/// shapes. Null if it cannot be computed here.
static Attribute computeElement(Operation *op, SmallVector<int64_t> index) {
  Value input = op->getOperand(0);
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return elementAt(
        input, applyPermutation(
                   index, invertPermutationVector(transpose.getPermutation())));
  if (auto slice = dyn_cast<SliceOp>(op)) {
    std::optional<int64_t> start = slice.getStart().asConstant();
    if (!start)
      return {};
    int64_t &i = index[slice.getDim()];
    i = *start + i * slice.getStep();
    bool inBounds = i >= 0 && i < shapeOf(input)[slice.getDim()].asConstant();
    return inBounds ? elementAt(input, index) : Attribute();
  }
  if (auto concat = dyn_cast<ConcatOp>(op)) {
    int64_t &i = index[concat.getDim()];
    for (Value piece : concat.getInputs()) {
      int64_t extent = *shapeOf(piece)[concat.getDim()].asConstant();
      if (i < extent)
        return elementAt(piece, index);
      i -= extent;
    }
  }
  SmallVector<Number, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(toNumber(elementAt(operand, index)));
  std::optional<Number> number = evaluatePointwise(op, operands);
  return number ? toAttribute(*number, elementTypeOf(op->getResult(0)))
                : Attribute();
}

static Value foldConstants(Operation *op, RuleBuilder &b) {
  if (!op->hasTrait<Pointwise>() && !isa<TransposeOp, SliceOp, ConcatOp>(op))
    return {};
  if (!llvm::all_of(op->getOperands(), [](Value operand) {
        return isKnown(operand) && typeOf(operand).getStaticShape();
      }))
    return {};
  graph::TensorType type = typeOf(op->getResult(0));
  std::optional<SmallVector<int64_t>> shape = type.getStaticShape();
  std::optional<int64_t> count = type.getNumElements().asConstant();
  if (!shape || count == 0 || count > kMaxFoldedElements)
    return b.decline("the result is not small");

  SmallVector<int64_t> strides = computeSuffixProduct(*shape);
  SmallVector<Attribute> elements;
  for (int64_t position : llvm::seq(*count)) {
    elements.push_back(computeElement(op, delinearize(position, strides)));
    if (!elements.back())
      return b.decline("only run time can compute it");
  }
  return b.constant(DenseElementsAttr::get(
      RankedTensorType::get(*shape, type.getElementType()), elements));
}

static Value foldReshapedConstant(ReshapeOp op, RuleBuilder &b) {
  auto constant = op.getInput().getDefiningOp<ConstantOp>();
  std::optional<SmallVector<int64_t>> shape = op.getType().getStaticShape();
  if (!constant || !shape)
    return {};
  DenseElementsAttr elements = constant.getValue();
  return b.constant(elements.reshape(elements.getType().clone(*shape)));
}

void addConstantRules(RuleSet &rules) {
  rules.add(foldEmpty, foldUniformConstant, foldSplats, foldConstants,
            foldReshapedConstant);
}

} // namespace raddle::raising
