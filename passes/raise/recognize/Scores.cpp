// What happens between the first product of an attention and its softmax.

#include "passes/raise/recognize/Scores.h"

#include "passes/raise/recognize/Matchers.h"

#include <cmath>

namespace raddle::raising {

/// The one assumption made here is that a scaled product is far smaller than
/// this in magnitude, as any model that masks with such a number assumes.
constexpr double kBelowAnyScore = -1e9;
/// In f32, adding a score to this or to anything lower changes nothing. So
/// adding such a bias is the same as selecting it, even in a wholly masked row.
constexpr double kAbsorbsAnyScore = -1e20;

Value skipRegrouping(Value rows, Type elementType) {
  Operation *op = rows.getDefiningOp();
  if (!isa_and_present<CastOp, ReshapeOp>(op))
    return {};
  Value input = op->getOperand(0);
  bool keepsRows = shapeOf(input).take_back() == shapeOf(rows).take_back();
  return keepsRows && isAtLeastAsPrecise(elementTypeOf(input), elementType)
             ? input
             : Value();
}

/// Extends the chain by `tensor` and on to a matmul, or leaves all as it was.
bool Scores::follow(Value tensor, Type elementType, int &budget) {
  if (--budget < 0)
    return false;
  auto through = [&](Value next, std::optional<Step> step, double factor = 1) {
    Scores longer = *this;
    longer.chain.push_back(tensor);
    longer.scale *= factor;
    if (step)
      longer.steps.push_back(
          {step->kind, step->operand, step->constant * scale});
    if (!longer.follow(next, elementType, budget))
      return false;
    *this = std::move(longer);
    return true;
  };

  if (auto matmul = tensor.getDefiningOp<MatmulOp>()) {
    product = matmul;
    chain.push_back(tensor);
    return true;
  }
  if (Value input = skipRegrouping(tensor, elementType))
    return through(input, std::nullopt);
  if (std::optional<Scaled> scaled = matchScaled(tensor))
    return through(scaled->tensor, std::nullopt, scaled->factor);
  // Only scalings may lie between a cap and its product.
  if (cap)
    return false;
  if (UnaryOp bounded = definedBy(tensor, UnaryKind::Tanh)) {
    cap = scale;
    if (through(bounded.getInput(), std::nullopt))
      return true;
    cap.reset();
  }
  if (BinaryOp sum = definedBy(tensor, BinaryKind::Add))
    return through(sum.getLhs(), Step{Step::Add, sum.getRhs(), 1}) ||
           through(sum.getRhs(), Step{Step::Add, sum.getLhs(), 1});
  if (BinaryOp difference = definedBy(tensor, BinaryKind::Sub))
    return through(difference.getLhs(),
                   Step{Step::Add, difference.getRhs(), -1});
  if (BinaryOp max = definedBy(tensor, BinaryKind::Max))
    if (std::optional<double> floor = splatValue(max.getRhs()))
      return through(max.getLhs(), Step{Step::Clamp, {}, *floor});
  if (auto select = tensor.getDefiningOp<SelectOp>()) {
    Value condition = select.getCondition();
    if (std::optional<double> fill = splatValue(select.getOnTrue()))
      return through(select.getOnFalse(),
                     Step{Step::FillIfTrue, condition, *fill});
    if (std::optional<double> fill = splatValue(select.getOnFalse()))
      return through(select.getOnTrue(),
                     Step{Step::FillIfFalse, condition, *fill});
  }
  return false;
}

/// Lowers the fills until they can be added instead of selected, if that leaves
/// the softmax as it was.
bool Scores::makeFillsAbsorbing() {
  if (llvm::all_of(steps, [](const Step &step) {
        return step.kind == Step::Add || step.constant <= kAbsorbsAnyScore;
      }))
    return true;
  // With one fill and no other bias, masked keys get no weight beside any other
  // key, and equal weights in a wholly masked row, however low the fill is.
  double fill = steps.front().constant;
  if (!llvm::all_of(steps, [&](const Step &step) {
        return (step.kind == Step::FillIfTrue ||
                step.kind == Step::FillIfFalse) &&
               step.constant == fill && fill <= kBelowAnyScore;
      }))
    return false;
  for (Step &step : steps)
    step.constant = kAbsorbsAnyScore;
  return true;
}

std::optional<Scores> Scores::match(Value tensor, Type elementType) {
  Scores scores;
  int budget = 48;
  if (!scores.follow(tensor, elementType, budget) ||
      !scores.makeFillsAbsorbing())
    return std::nullopt;
  // The fills are sized for f32, and an f64 attention is decomposed anyway.
  if (llvm::any_of(scores.chain,
                   [](Value value) { return elementTypeOf(value).isF64(); }))
    return std::nullopt;
  return scores;
}

bool Scores::hasFiniteFill() const {
  return llvm::any_of(steps, [](const Step &step) {
    return step.kind != Step::Add && std::isfinite(step.constant);
  });
}

bool Scores::hasOnlyFills() const {
  return llvm::none_of(steps, [](const Step &step) {
    return step.kind == Step::Add || step.kind == Step::Clamp;
  });
}

Type Scores::getElementType() const {
  Type type = elementTypeOf(chain.back());
  // Narrowing a bias could take a finite mask to minus infinity.
  auto fits = [&](const Step &step) {
    if (step.kind == Step::Add)
      return elementTypeOf(step.operand) == type;
    return std::isinf(step.constant) ||
           step.constant >=
               APFloat::getLargest(cast<FloatType>(type).getFloatSemantics(),
                                   /*Negative=*/true)
                   .convertToDouble();
  };
  return llvm::all_of(steps, fits) ? type : Float32Type::get(type.getContext());
}

Value Scores::buildBias(ArrayRef<Size> shape, RuleBuilder &b) const {
  Type type = getElementType();
  Value bias = b.splat(0.0, type, shape);
  for (const Step &step : llvm::reverse(steps)) {
    Value constant = b.splat(step.constant, type, shape);
    Value operand = step.operand ? b.reshape(step.operand, shape) : Value();
    switch (step.kind) {
    case Step::Add:
      bias = b.add(bias, b.mul(b.cast(operand, type), constant));
      break;
    case Step::FillIfTrue:
      bias = b.select(operand, constant, bias);
      break;
    case Step::FillIfFalse:
      bias = b.select(operand, bias, constant);
      break;
    case Step::Clamp:
      bias = b.binary(BinaryKind::Max, bias, constant);
      break;
    }
  }
  return bias;
}

} // namespace raddle::raising
