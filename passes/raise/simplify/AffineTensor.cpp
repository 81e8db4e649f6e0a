// Integer tensors that are linear functions of their own indices.

#include "passes/raise/simplify/AffineTensor.h"

#include "dialects/graph/Ops.h"
#include "passes/raise/DimGroups.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace raddle::raising {
using namespace graph;
using MaybeAffine = std::optional<AffineTensor>;

bool AffineTensor::isUniform() const {
  return llvm::all_of(slopes, [](Size slope) { return slope.is(0); });
}

Size AffineTensor::least() const {
  Size least = offset;
  for (auto [slope, extent] : llvm::zip(slopes, shape)) {
    if (provablyNonNegative(slope))
      continue;
    if (!provablyNonNegative(-slope))
      return {};
    least = least + slope * (extent - 1);
  }
  return least;
}

AffineTensor AffineTensor::plus(const AffineTensor &other) const {
  AffineTensor sum = {shape, offset + other.offset, {}};
  for (auto [slope, otherSlope] : llvm::zip(slopes, other.slopes))
    sum.slopes.push_back(slope + otherSlope);
  return sum;
}

AffineTensor AffineTensor::scaled(Size factor) const {
  AffineTensor product = {shape, offset * factor, {}};
  for (Size slope : slopes)
    product.slopes.push_back(slope * factor);
  return product;
}

static AffineTensor uniform(Value tensor, Size value) {
  return {Shape(shapeOf(tensor)), value,
          Shape(shapeOf(tensor).size(), constantSize(value.getContext(), 0))};
}

/// Exporters fold the positions of a fixed shape into constants.
static MaybeAffine ofConstant(ConstantOp op) {
  auto elements = op.getValue().getValues<int64_t>();
  if (elements.empty())
    return std::nullopt;
  ArrayRef<int64_t> shape = op.getValue().getType().getShape();
  SmallVector<int64_t> strides = computeSuffixProduct(shape);
  auto at = [&](int64_t position) {
    return constantSize(op.getContext(), elements[position]);
  };
  AffineTensor affine = uniform(op, at(0));
  for (int64_t dim : nonUnitDims(shapeOf(op))) {
    affine.slopes[dim] = at(strides[dim]) - at(0);
    // Unsigned, so that the check wraps as the arithmetic would.
    auto slope = static_cast<uint64_t>(*affine.slopes[dim].asConstant());
    for (int64_t position : llvm::seq<int64_t>(elements.size()))
      if (position / strides[dim] % shape[dim] != 0 &&
          elements[position - strides[dim]] + slope !=
              static_cast<uint64_t>(elements[position]))
        return std::nullopt;
  }
  return affine;
}

static MaybeAffine ofReshape(ReshapeOp op, const AffineTensor &input) {
  AffineTensor result = uniform(op, input.offset);
  for (const DimGroup &group : groupDims(input.shape, result.shape)) {
    Size slope = input.slopes[group.from.back()];
    for (int64_t dim : llvm::reverse(group.from)) {
      if (input.slopes[dim] != slope)
        return std::nullopt;
      slope = slope * input.shape[dim];
    }
    slope = input.slopes[group.from.back()];
    for (int64_t dim : llvm::reverse(group.to)) {
      result.slopes[dim] = slope;
      slope = slope * result.shape[dim];
    }
  }
  return result;
}

/// Each piece must take up where the last one left off.
static MaybeAffine ofConcat(ConcatOp op, ArrayRef<AffineTensor> pieces) {
  int64_t dim = op.getDim();
  AffineTensor result = {Shape(shapeOf(op)), pieces[0].offset,
                         pieces[0].slopes};
  for (const AffineTensor &piece : pieces)
    if (!piece.shape[dim].is(1))
      result.slopes[dim] = piece.slopes[dim];
  Size next = result.offset;
  for (AffineTensor piece : pieces) {
    if (piece.shape[dim].is(1))
      piece.slopes[dim] = result.slopes[dim];
    if (piece.offset != next || piece.slopes != result.slopes)
      return std::nullopt;
    next = next + piece.shape[dim] * result.slopes[dim];
  }
  return result;
}

static MaybeAffine ofBinary(BinaryKind kind, const AffineTensor &lhs,
                            const AffineTensor &rhs) {
  if (kind == BinaryKind::Add)
    return lhs.plus(rhs);
  if (kind == BinaryKind::Sub)
    return lhs.minus(rhs);
  if (kind == BinaryKind::Mul && rhs.isUniform())
    return lhs.scaled(rhs.offset);
  if (kind == BinaryKind::Mul && lhs.isUniform())
    return rhs.scaled(lhs.offset);
  return std::nullopt;
}

static MaybeAffine ofOperation(Operation *op, ArrayRef<AffineTensor> operands) {
  MLIRContext *context = op->getContext();
  Value result = op->getResult(0);
  if (auto splat = dyn_cast<SplatOp>(op))
    return uniform(
        result,
        constantSize(context, cast<IntegerAttr>(splat.getValue()).getInt()));
  if (auto size = dyn_cast<SizeOp>(op))
    return uniform(result, size.getSize());
  if (auto constant = dyn_cast<ConstantOp>(op))
    return ofConstant(constant);
  if (isa<IotaOp>(op))
    return AffineTensor{Shape(shapeOf(result)),
                        constantSize(context, 0),
                        {constantSize(context, 1)}};
  if (auto binary = dyn_cast<BinaryOp>(op))
    return ofBinary(binary.getKind(), operands[0], operands[1]);
  if (auto unary = dyn_cast<UnaryOp>(op);
      unary && unary.getKind() == UnaryKind::Neg)
    return operands[0].scaled(-1);
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return ofReshape(reshape, operands[0]);
  if (auto concat = dyn_cast<ConcatOp>(op))
    return ofConcat(concat, operands);
  if (!isa<BroadcastOp, TransposeOp, SliceOp>(op))
    return std::nullopt;

  AffineTensor view = operands[0];
  view.shape = Shape(shapeOf(result));
  if (auto transpose = dyn_cast<TransposeOp>(op))
    applyPermutationToVector(view.slopes, transpose.getPermutation());
  if (auto slice = dyn_cast<SliceOp>(op)) {
    Size &slope = view.slopes[slice.getDim()];
    view.offset = view.offset + slope * slice.getStart();
    slope = slope * slice.getStep();
  }
  return view;
}

/// `budget` is how many more operations may be looked at.
static MaybeAffine analyze(Value tensor, int &budget) {
  Operation *op = tensor.getDefiningOp();
  if (!op || !isa<GraphDialect>(op->getDialect()) ||
      !elementTypeOf(tensor).isInteger(64) || --budget < 0)
    return std::nullopt;
  SmallVector<AffineTensor, 2> operands;
  for (Value operand : op->getOperands()) {
    MaybeAffine affine = analyze(operand, budget);
    if (!affine)
      return std::nullopt;
    operands.push_back(std::move(*affine));
  }
  MaybeAffine affine = ofOperation(op, operands);
  if (affine)
    for (auto [slope, extent] : llvm::zip(affine->slopes, affine->shape))
      if (extent.is(1))
        slope = constantSize(op->getContext(), 0);
  return affine;
}

MaybeAffine AffineTensor::of(Value tensor) {
  int budget = 64;
  return analyze(tensor, budget);
}

} // namespace raddle::raising
