// Dropout, and the random tensors that a model in training may draw.

#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

#include <cmath>

namespace raddle::frontend::pt2 {
using namespace graph;

/// The rate of dropout, or 0 if it is switched off.
static double rateOf(Node &node, ModelBuilder &b) {
  double rate = node.number("p");
  if (!node.flag("train", true) || rate == 0)
    return 0;
  if (!b.isTraining())
    throw Unsupported("it is in training mode; call model.eval() before "
                      "exporting, or pass --mode train");
  return rate;
}

template <bool dropsChannels>
static Results importDropout(Node &node, ModelBuilder &b) {
  Value x = node.tensor(node.firstArgument());
  double rate = rateOf(node, b);
  if (rate == 0)
    return {x, b.splatInteger(1, b.getI1Type(), shapeOf(x))};
  Shape shape(shapeOf(x));
  if (dropsChannels && shape.size() > 2)
    std::fill(shape.begin() + 2, shape.end(), b.size(1));
  Value factor = dropoutFactor(b, shape, rate, elementTypeOf(x));
  return {b.mul(x, factor), b.cast(factor, b.getI1Type())};
}

static Results importAlphaDropout(Node &node, ModelBuilder &b) {
  if (rateOf(node, b) != 0)
    throw Unsupported("it is in training mode; use plain dropout");
  return node.tensor(node.firstArgument());
}

static void requireTraining(ModelBuilder &b) {
  if (!b.isTraining())
    throw Unsupported("only a plan for training draws random numbers");
}

/// Without a `p`, the probabilities are one half or else those in `self`.
template <bool hasDefault>
static Results importBernoulli(Node &node, ModelBuilder &b) {
  requireTraining(b);
  Value x = node.tensor("self");
  if (!isa<FloatType>(elementTypeOf(x)))
    throw Unsupported("it fills a tensor that does not hold floats");
  Type type = b.getF32Type();
  Value probability = node.has("p") ? node.operand("p", type)
                      : hasDefault  ? b.splat(0.5, type)
                                    : x;
  return b.cast(bernoulli(b, b.broadcast(probability, shapeOf(x))),
                node.resultType());
}

static Results importUniform(Node &node, ModelBuilder &b) {
  requireTraining(b);
  Type type = node.resultType();
  Value random =
      uniformRandom(b, node.has("size") ? node.sizes("size")
                                        : Shape(shapeOf(node.tensor("self"))));
  if (type.getIntOrFloatBitWidth() < 32) {
    // Rounding to the nearest half-precision float could give 1.
    double steps = std::ldexp(1, cast<FloatType>(type).getFPMantissaWidth());
    random = b.mul(b.unary(UnaryKind::Floor, b.mul(random, steps)), 1 / steps);
  }
  return b.cast(random, type);
}

constexpr Rule kRules[] = {
    {"dropout", importDropout<false>, Aliasing::ViewIfSame},
    {"feature_dropout", importDropout<true>, Aliasing::ViewIfSame},
    {"alpha_dropout feature_alpha_dropout", importAlphaDropout, Aliasing::View},
    {"native_dropout", importDropout<false>},
    {"bernoulli", importBernoulli<false>},
    {"bernoulli.float", importBernoulli<true>},
    {"rand rand_like", importUniform},
};

ArrayRef<Rule> randomRules() { return kRules; }

} // namespace raddle::frontend::pt2
