// The losses that a model returns when it is given labels.

#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static LossReduction reductionOf(Node &node) {
  int64_t code = node.integer("reduction", 1);
  return code == 0   ? LossReduction::None
         : code == 1 ? LossReduction::Mean
                     : LossReduction::Sum;
}

template <bool takesLogits>
static Results importClassLoss(Node &node, ModelBuilder &b) {
  Value scores = b.widen(node.tensor("self")), target = node.tensor("target");
  int64_t classDim = typeOf(scores).getRank() > 1 ? 1 : 0;
  if (takesLogits)
    scores = logSoftmax(b, scores, classDim);
  Value loss = classLoss(b, scores, target, classDim,
                         {.classWeights = node.optionalTensor("weight"),
                          .ignoredLabel = node.integer("ignore_index", -100),
                          .smoothing = node.number("label_smoothing", 0),
                          .reduction = reductionOf(node)});
  return b.cast(loss, node.resultType());
}

/// `lossOf` gives one loss for each element of an input and of its target.
template <Value (*lossOf)(Node &, ModelBuilder &, Value, Value)>
static Results importElementLoss(Node &node, ModelBuilder &b) {
  Value x = b.widen(node.operand("self", node.resultType()));
  Value losses = lossOf(node, b, x, node.operand("target", elementTypeOf(x)));
  if (Value weights = node.optionalOperand("weight", elementTypeOf(x)))
    losses = b.mul(losses, weights);
  return b.cast(reduceLoss(b, losses, reductionOf(node)), node.resultType());
}

static Value squaredError(Node &, ModelBuilder &b, Value x, Value target) {
  Value error = b.sub(x, target);
  return b.mul(error, error);
}

static Value absoluteError(Node &, ModelBuilder &b, Value x, Value target) {
  return b.unary(UnaryKind::Abs, b.sub(x, target));
}

/// Half the square of an error below `width`, continued by straight lines.
static Value huber(ModelBuilder &b, Value error, double width) {
  Value isSmall = b.compare(Predicate::Lt, error, b.splatLike(error, width));
  Value curve = b.mul(b.mul(error, error), 0.5);
  return b.select(isSmall, curve, b.mul(b.add(error, -width / 2), width));
}

static Value huberError(Node &node, ModelBuilder &b, Value x, Value target) {
  return huber(b, absoluteError(node, b, x, target), node.number("delta", 1));
}

static Value smoothError(Node &node, ModelBuilder &b, Value x, Value target) {
  Value error = absoluteError(node, b, x, target);
  double width = node.number("beta", 1);
  return width == 0 ? error : b.mul(huber(b, error, width), 1 / width);
}

static Value logisticLoss(Node &node, ModelBuilder &b, Value x, Value target) {
  Value surprise = softplus(b, b.unary(UnaryKind::Neg, x));
  if (Value weights = node.optionalOperand("pos_weight", elementTypeOf(x)))
    surprise = b.mul(surprise, b.add(b.mul(b.add(weights, -1), target), 1));
  return b.add(b.mul(b.sub(b.splatLike(target, 1), target), x), surprise);
}

static Value binaryEntropy(Node &, ModelBuilder &b, Value x, Value target) {
  auto term = [&](Value share, Value logarithm) {
    return b.mul(share, clip(b, logarithm, b.splatLike(logarithm, -100), {}));
  };
  Value miss = term(b.add(target, -1),
                    b.unary(UnaryKind::Log1p, b.unary(UnaryKind::Neg, x)));
  return b.sub(miss, term(target, b.unary(UnaryKind::Log, x)));
}

static Value divergence(Node &node, ModelBuilder &b, Value x, Value target) {
  if (node.flag("log_target"))
    return b.mul(b.unary(UnaryKind::Exp, target), b.sub(target, x));
  Value isZero = b.compare(Predicate::Eq, target, b.splatLike(target, 0));
  Value logarithm =
      b.unary(UnaryKind::Log, b.select(isZero, b.splatLike(target, 1), target));
  return b.mul(target, b.sub(logarithm, x));
}

static Value softMargin(Node &, ModelBuilder &b, Value x, Value target) {
  return softplus(b, b.unary(UnaryKind::Neg, b.mul(x, target)));
}

constexpr Rule kRules[] = {
    {"cross_entropy_loss", importClassLoss<true>},
    {"nll_loss nll_loss2d nll_loss_nd", importClassLoss<false>},
    {"binary_cross_entropy", importElementLoss<binaryEntropy>},
    {"kl_div", importElementLoss<divergence>},
    {"soft_margin_loss", importElementLoss<softMargin>},
    {"mse_loss", importElementLoss<squaredError>},
    {"l1_loss", importElementLoss<absoluteError>},
    {"huber_loss", importElementLoss<huberError>},
    {"smooth_l1_loss", importElementLoss<smoothError>},
    {"binary_cross_entropy_with_logits", importElementLoss<logisticLoss>},
};

ArrayRef<Rule> lossRules() { return kRules; }

} // namespace raddle::frontend::pt2
