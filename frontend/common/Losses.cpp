// Losses over classes, and the reduction of any loss.

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"

namespace raddle::frontend {
using namespace graph;

static Value total(ModelBuilder &b, Value x) {
  auto dims = llvm::to_vector(llvm::seq(typeOf(x).getRank()));
  return b.reshape(b.reduce(ReduceKind::Sum, x, dims), {});
}

Value reduceLoss(ModelBuilder &b, Value losses, LossReduction reduction,
                 Value weights) {
  if (reduction == LossReduction::None)
    return losses;
  Value sum = total(b, losses);
  if (reduction == LossReduction::Sum)
    return sum;
  return b.div(sum, weights
                        ? total(b, weights)
                        : b.cast(b.sizeValue(typeOf(losses).getNumElements()),
                                 elementTypeOf(sum)));
}

/// The sum over the classes of `-terms`, each times its class's weight.
static Value weightedPenalty(ModelBuilder &b, Value terms, int64_t dim,
                             Value classWeights) {
  if (classWeights) {
    Shape shape(typeOf(terms).getRank() - dim, b.size(1));
    shape.front() = shapeOf(terms)[dim];
    terms = b.mul(terms, b.reshape(classWeights, shape));
  }
  return b.unary(UnaryKind::Neg,
                 b.squeeze(b.reduce(ReduceKind::Sum, terms, {dim}), dim));
}

Value classLoss(ModelBuilder &b, Value scores, Value target, int64_t dim,
                const ClassLossOptions &options) {
  dim = b.normalizeDim(dim, typeOf(scores).getRank());
  Type type = elementTypeOf(scores);
  Value classWeights =
      options.classWeights ? b.cast(options.classWeights, type) : Value();
  auto smoothed = [&](Value losses) {
    if (options.smoothing == 0)
      return losses;
    Value uniform = b.div(weightedPenalty(b, scores, dim, classWeights),
                          b.cast(b.sizeValue(shapeOf(scores)[dim]), type));
    return b.add(b.mul(losses, 1 - options.smoothing),
                 b.mul(uniform, options.smoothing));
  };
  if (isa<FloatType>(elementTypeOf(target))) {
    Value terms = b.mul(scores, b.cast(target, type));
    return reduceLoss(b, smoothed(weightedPenalty(b, terms, dim, classWeights)),
                      options.reduction);
  }

  Value labels = b.cast(target, b.getI64Type());
  Value counts =
      options.ignoredLabel
          ? b.compare(Predicate::Ne, labels,
                      b.splatInteger(*options.ignoredLabel, b.getI64Type()))
          : b.splatInteger(1, b.getI1Type(), shapeOf(labels));
  labels = b.select(counts, labels, b.splatLike(labels, 0));
  Value picked =
      gatherElements(b, scores, b.unsqueeze(labels, dim), dim, false);
  for (auto [i, extent] : llvm::enumerate(shapeOf(picked)))
    if (int64_t(i) != dim)
      b.requireEqual(extent, shapeOf(scores)[i]);
  Value losses = b.unary(UnaryKind::Neg, b.squeeze(picked, dim));
  Value weights = b.cast(counts, type);
  if (classWeights) {
    weights = b.mul(weights, b.gather(classWeights, {labels}, 0, false));
    losses = b.mul(losses, weights);
  }
  return reduceLoss(b, b.select(counts, smoothed(losses), b.splat(0.0, type)),
                    options.reduction, weights);
}

} // namespace raddle::frontend
