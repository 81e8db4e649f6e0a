// The losses that a model returns when it is given labels.

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

namespace {
enum LossReduction : uint8_t { kNone, kMean, kSum };
} // namespace

static Value total(ModelBuilder &b, Value x) {
  Value flat = b.reshape(x, {typeOf(x).getNumElements()});
  return b.squeeze(b.reduce(ReduceKind::Sum, flat, {0}), 0);
}

/// The mean divides by the sum of `weights`, which `losses` include already.
static Value reduceLoss(Node &node, ModelBuilder &b, Value losses,
                        Value weights) {
  int64_t reduction = node.integer("reduction", kMean);
  if (reduction != kNone)
    losses = total(b, losses);
  if (reduction == kMean)
    losses = b.div(losses, total(b, weights));
  return b.cast(losses, node.resultType());
}

template <bool takesLogits>
static Results importClassLoss(Node &node, ModelBuilder &b) {
  Value scores = b.widen(node.tensor("self")), labels = node.tensor("target");
  if (isa<FloatType>(elementTypeOf(labels)) ||
      node.number("label_smoothing", 0) != 0)
    throw Unsupported("its labels are smoothed, or are probabilities");
  int64_t classDim = typeOf(scores).getRank() > 1 ? 1 : 0;
  Type type = elementTypeOf(scores);
  if (takesLogits)
    scores = logSoftmax(b, scores, classDim);

  Value ignored =
      b.splatInteger(node.integer("ignore_index", -100), elementTypeOf(labels));
  Value counts = b.compare(Predicate::Ne, labels, ignored);
  labels = b.select(counts, labels, b.splatLike(labels, 0));
  Value picked =
      gatherElements(b, scores, b.unsqueeze(labels, classDim), classDim, false);
  Value weights = b.cast(counts, type);
  if (Value classWeights = node.optionalOperand("weight", type))
    weights = b.mul(weights, b.gather(classWeights, {labels}, 0, false));
  Value losses =
      b.mul(b.unary(UnaryKind::Neg, b.squeeze(picked, classDim)), weights);
  return reduceLoss(node, b, b.select(counts, losses, b.splat(0.0, type)),
                    weights);
}

template <bool squares>
static Results importDistanceLoss(Node &node, ModelBuilder &b) {
  Value x = b.widen(node.operand("self", node.resultType()));
  Value error = b.sub(x, node.operand("target", elementTypeOf(x)));
  Value losses = squares ? b.mul(error, error) : b.unary(UnaryKind::Abs, error);
  return reduceLoss(node, b, losses, b.splatLike(losses, 1));
}

constexpr Rule kRules[] = {
    {"cross_entropy_loss", importClassLoss<true>},
    {"nll_loss nll_loss_nd", importClassLoss<false>},
    {"mse_loss", importDistanceLoss<true>},
    {"l1_loss", importDistanceLoss<false>},
};

ArrayRef<Rule> lossRules() { return kRules; }

} // namespace raddle::frontend::pt2
