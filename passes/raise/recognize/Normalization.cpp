// Recognises RMS norm, layer norm and softmax, along any one dimension.

#include "passes/raise/recognize/Families.h"
#include "passes/raise/recognize/Matchers.h"

namespace raddle::raising {

namespace {
/// Follows a statistic of each row back from where it is spread over the row.
class Statistic {
public:
  explicit Statistic(Value spread) : elementType(elementTypeOf(spread)) {
    if (auto broadcast = spread.getDefiningOp<BroadcastOp>()) {
      shape = shapeOf(broadcast.getInput());
      moveTo(broadcast.getInput());
    }
  }

  /// Each of these steps back over one operation, if that is the next.
  bool take(UnaryKind kind) {
    UnaryOp op = value ? definedBy(value, kind) : nullptr;
    if (op)
      moveTo(op.getInput());
    return op != nullptr;
  }
  std::optional<double> takeAddedConstant() {
    BinaryOp op = value ? definedBy(value, BinaryKind::Add) : nullptr;
    std::optional<double> constant =
        op ? splatValue(op.getRhs()) : std::nullopt;
    if (constant)
      moveTo(op.getLhs());
    return constant;
  }

  /// The reduction that is next, if it is along one dimension and its results
  /// are spread back along the same one.
  ReduceOp asReduction(ReduceKind kind) const {
    auto op = value ? value.getDefiningOp<ReduceOp>() : nullptr;
    bool matches = op && op.getKind() == kind && op.getDims().size() == 1 &&
                   shapeOf(op) == shape;
    return matches ? op : nullptr;
  }
  /// The sum, if a mean is next.
  ReduceOp asMean() {
    std::optional<Scaled> scaled = value ? matchScaled(value) : std::nullopt;
    if (!scaled)
      return nullptr;
    Type scaleType = elementTypeOf(value);
    moveTo(scaled->tensor);
    ReduceOp sum = asReduction(ReduceKind::Sum);
    std::optional<int64_t> count =
        sum ? shapeOf(sum.getInput())[sum.getDims()[0]].asConstant()
            : std::nullopt;
    return count && isNearly(scaled->factor * static_cast<double>(*count), 1,
                             scaleType)
               ? sum
               : nullptr;
  }

private:
  /// Reshapes keep the order of the rows, and `asReduction` checks their shape.
  void moveTo(Value next) {
    value = skipCasts(next, elementType);
    if (auto reshape = value.getDefiningOp<ReshapeOp>())
      moveTo(reshape.getInput());
  }

  Type elementType;
  ArrayRef<Size> shape;
  Value value;
};
} // namespace

static bool isSame(Value lhs, Value rhs, Type elementType) {
  return skipCasts(lhs, elementType) == skipCasts(rhs, elementType);
}

/// The `x` of `x - mean(x)` along `dim`, or null.
static Value matchCentered(Value tensor, int64_t dim) {
  BinaryOp difference = definedBy(tensor, BinaryKind::Sub);
  ReduceOp sum = difference ? Statistic(difference.getRhs()).asMean() : nullptr;
  if (!sum || sum.getDims()[0] != dim ||
      !isSame(sum.getInput(), difference.getLhs(), elementTypeOf(tensor)))
    return {};
  return difference.getLhs();
}

/// Normalises `x`, if `sum` adds up its squares.
static Value normalize(Value x, ReduceOp sum, double epsilon, RuleBuilder &b) {
  Type type = elementTypeOf(x);
  BinaryOp square = definedBy(skipCasts(sum.getInput(), type), BinaryKind::Mul);
  if (!square || square.getLhs() != square.getRhs() ||
      !isSame(square.getLhs(), x, type))
    return {};
  int64_t dim = sum.getDims()[0];
  Value uncentered = matchCentered(x, dim);
  Value rows = b.moveDim(uncentered ? uncentered : x, dim, -1);
  return b.moveDim(b.norm(rows, epsilon, /*centered=*/uncentered != nullptr),
                   -1, dim);
}

/// `x * rsqrt(mean(x * x) + epsilon)`, or the same as a quotient.
static Value formNorm(BinaryOp op, RuleBuilder &b) {
  bool isQuotient = op.getKind() == BinaryKind::Div;
  if (!isQuotient && op.getKind() != BinaryKind::Mul)
    return {};
  Statistic statistic(op.getRhs());
  if (!statistic.take(isQuotient ? UnaryKind::Sqrt : UnaryKind::Rsqrt))
    return {};
  double epsilon = statistic.takeAddedConstant().value_or(0);
  ReduceOp sum = statistic.asMean();
  if (!sum)
    return {};
  if (Value norm = normalize(op.getLhs(), sum, epsilon, b))
    return norm;
  // The gain may have been applied first.
  if (BinaryOp gained = definedBy(op.getLhs(), BinaryKind::Mul))
    for (auto [x, gain] : bothOrders(gained))
      if (Value norm = normalize(x, sum, epsilon, b))
        return b.mul(norm, gain);
  return b.decline("the statistic is of another tensor");
}

/// `e / sum(e)`, where `e = exp(x - max(x))`.
static Value formSoftmax(BinaryOp op, RuleBuilder &b) {
  UnaryOp exp = definedBy(op.getLhs(), UnaryKind::Exp);
  if (op.getKind() != BinaryKind::Div || !exp)
    return {};
  Type type = elementTypeOf(op);
  ReduceOp sum = Statistic(op.getRhs()).asReduction(ReduceKind::Sum);
  if (!sum || !isSame(sum.getInput(), exp, type))
    return {};
  BinaryOp shift = definedBy(exp.getInput(), BinaryKind::Sub);
  ReduceOp max =
      shift ? Statistic(shift.getRhs()).asReduction(ReduceKind::Max) : nullptr;
  if (!max || max.getDims() != sum.getDims() ||
      !isSame(max.getInput(), shift.getLhs(), type))
    return b.decline("it overflows where softmax does not");
  return b.softmax(shift.getLhs(), sum.getDims()[0]);
}

/// A norm or a softmax of half-precision floats computes in f32 by itself.
static Value absorbCasts(CastOp op, RuleBuilder &b) {
  Operation *composite = op.getInput().getDefiningOp();
  if (!isa_and_present<NormOp, SoftmaxOp>(composite) || !composite->hasOneUse())
    return {};
  auto widening = composite->getOperand(0).getDefiningOp<CastOp>();
  Type type = elementTypeOf(op);
  if (!widening || widening.getInput().getType() != op.getType() ||
      !elementTypeOf(widening).isF32() || !(type.isF16() || type.isBF16()))
    return {};
  Value narrow = b.rebuild(composite, widening.getInput(), shapeOf(op));
  narrow.setType(op.getType());
  return narrow;
}

void addNormalizationRules(RuleSet &rules) {
  rules.add(formNorm, formSoftmax, absorbCasts);
}

} // namespace raddle::raising
