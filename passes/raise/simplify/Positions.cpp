// Decides what depends on positions alone, which is most of a mask.

#include "dialects/graph/Location.h"
#include "passes/raise/DimGroups.h"
#include "passes/raise/simplify/AffineTensor.h"
#include "passes/raise/simplify/Families.h"

namespace raddle::raising {

static Value foldConstantSize(SizeOp op, RuleBuilder &b) {
  std::optional<int64_t> value = op.getSize().asConstant();
  return value ? b.splatInteger(*value, b.getI64Type()) : Value();
}

/// Arithmetic on sizes, and differences of positions.
static Value foldUniform(Operation *op, RuleBuilder &b) {
  if (!isa<UnaryOp, BinaryOp, IotaOp, SliceOp>(op))
    return {};
  std::optional<AffineTensor> affine = AffineTensor::of(op->getResult(0));
  if (!affine || !affine->isUniform())
    return {};
  return b.broadcast(b.sizeValue(affine->offset), affine->shape);
}

static Value shortenIota(SliceOp op, RuleBuilder &b) {
  if (!op.getInput().getDefiningOp<IotaOp>() || !op.getStart().is(0) ||
      op.getStep() != 1)
    return {};
  return b.iota(shapeOf(op).front());
}

static Value sumSplat(CumsumOp op, RuleBuilder &b) {
  // Floats would round at every step.
  if (!splatValue(op.getInput()) || !elementTypeOf(op).isInteger())
    return {};
  Value count = b.add(b.iota(shapeOf(op), op.getType().getRank() - 1), 1);
  return b.mul(b.cast(count, elementTypeOf(op)), op.getInput());
}

/// Whether `lhs - rhs >= margin` provably holds for every element.
static bool exceeds(const AffineTensor &lhs, const AffineTensor &rhs,
                    int64_t margin) {
  Size least = lhs.minus(rhs).least();
  return least && provablyNonNegative(least - margin);
}

static std::optional<bool> decide(Predicate predicate, Value lhsTensor,
                                  Value rhsTensor) {
  std::optional<AffineTensor> lhs = AffineTensor::of(lhsTensor);
  std::optional<AffineTensor> rhs = lhs ? AffineTensor::of(rhsTensor) : lhs;
  if (!rhs)
    return std::nullopt;
  using enum Predicate;
  const struct {
    bool isPossible, isTrue;
  } cases[] = {
      {!exceeds(*lhs, *rhs, 0), llvm::is_contained({Lt, Le, Ne}, predicate)},
      {!exceeds(*lhs, *rhs, 1) && !exceeds(*rhs, *lhs, 1),
       llvm::is_contained({Le, Eq, Ge}, predicate)},
      {!exceeds(*rhs, *lhs, 0), llvm::is_contained({Gt, Ge, Ne}, predicate)}};
  std::optional<bool> answer;
  for (auto [isPossible, isTrue] : cases) {
    if (!isPossible)
      continue;
    if (answer && answer != isTrue)
      return std::nullopt;
    answer = isTrue;
  }
  return answer;
}

static Value decideComparison(CompareOp op, RuleBuilder &b) {
  std::optional<bool> answer =
      decide(op.getPredicate(), op.getLhs(), op.getRhs());
  return answer ? b.splatLike(op, *answer) : Value();
}

static Value decideClamp(BinaryOp op, RuleBuilder &) {
  bool isMax = op.getKind() == BinaryKind::Max;
  if (!isMax && op.getKind() != BinaryKind::Min)
    return {};
  Value lhs = op.getLhs(), rhs = op.getRhs();
  if (decide(Predicate::Ge, lhs, rhs) == true)
    return isMax ? lhs : rhs;
  if (decide(Predicate::Le, lhs, rhs) == true)
    return isMax ? rhs : lhs;
  return {};
}

namespace {
/// Indices that count through `count` elements, `step` apart.
struct Run {
  /// The dimensions of the indices that do the counting, major first.
  SmallVector<int64_t> dims;
  Size count;
  int64_t step = 1;
};
} // namespace

static std::optional<Run> asRun(const AffineTensor &index) {
  Run run = {.count = constantSize(index.offset.getContext(), 1)};
  for (int64_t dim : llvm::reverse(nonUnitDims(index.shape))) {
    Size slope = index.slopes[dim];
    if (slope.is(0))
      continue;
    if (run.dims.empty())
      run.step = slope.asConstant().value_or(1);
    if (slope != run.count * run.step)
      return std::nullopt;
    run.dims.insert(run.dims.begin(), dim);
    run.count = run.count * index.shape[dim];
  }
  return run;
}

/// Whether `index` stays below `extent`. If that is up to the input shapes
/// alone, this makes it a condition on them.
static bool ensureInRange(const AffineTensor &index, Size extent,
                          RuleBuilder &b) {
  Size least = index.least(), greatest = index.greatest();
  if (!least || !greatest || !provablyNonNegative(least))
    return false;
  Size slack = extent - greatest - 1;
  if (provablyNonNegative(slack))
    return true;
  auto isCoordinate = [](Size symbol) { return !symbol.getOperands().empty(); };
  if (!least.is(0) || slack.asConstant() ||
      llvm::any_of(symbolsOf(slack), isCoordinate))
    return false;
  std::string place = describeLocation(b.getLoc());
  RequireOp::create(
      b, slack,
      "an index is out of range" + (place.empty() ? "" : " in " + place) +
          ": " + (greatest + 1).str() + " must be at most " + extent.str());
  return true;
}

static Value gatherByViews(GatherOp op, RuleBuilder &b) {
  Value source = op.getSource();
  int64_t first = op.getDim();
  ArrayRef<Size> indexShape = shapeOf(op.getIndices().front());
  // The dimensions of the indices, in the order that the source has them.
  SmallVector<int64_t> order;
  for (auto [offset, tensor] : llvm::enumerate(op.getIndices())) {
    int64_t dim = first + offset;
    std::optional<AffineTensor> index = AffineTensor::of(tensor);
    std::optional<Run> run = index ? asRun(*index) : std::nullopt;
    if (!run)
      return {};
    if (llvm::any_of(run->dims,
                     [&](int64_t d) { return llvm::is_contained(order, d); }))
      return b.decline("it reads a diagonal");
    if (Size greatest = index->greatest();
        op.getWraps() && greatest && provablyNonNegative(-greatest - 1))
      index->offset = index->offset + shapeOf(source)[dim];
    if (!ensureInRange(*index, shapeOf(source)[dim], b))
      return b.decline("an index may be out of range");
    source = b.slice(source, dim, index->offset, run->count, run->step);
    llvm::append_range(order, run->dims);
  }

  Shape shape(shapeOf(op));
  auto permutation = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
  SmallVector<int64_t> places = order;
  llvm::sort(places);
  std::fill_n(shape.begin() + first, indexShape.size(), b.size(1));
  for (auto [place, dim] : llvm::zip(places, order)) {
    shape[first + place] = indexShape[dim];
    permutation[first + dim] = first + place;
  }
  return b.broadcast(b.transpose(b.reshape(source, shape), permutation),
                     shapeOf(op));
}

void addPositionRules(RuleSet &rules) {
  rules.add(foldConstantSize, foldUniform, shortenIota, sumSplat,
            decideComparison, decideClamp, gatherByViews);
}

} // namespace raddle::raising
