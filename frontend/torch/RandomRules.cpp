// Dropout, and random tensors.

#include "frontend/common/Layers.h"
#include "frontend/common/Sorting.h"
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

/// Without a `p`, the probabilities are one half or else those in `self`.
template <bool hasDefault>
static Results importBernoulli(Node &node, ModelBuilder &b) {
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

static Shape wantedShape(Node &node) {
  node.ignore({"size", "self"});
  return node.resultShape();
}

static Value orElse(Node &node, ModelBuilder &b, StringRef name,
                    double fallback, Type type) {
  return node.has(name) ? node.operand(name, type) : b.splat(fallback, type);
}

static Results importNormal(Node &node, ModelBuilder &b) {
  Value random = normalRandom(b, wantedShape(node));
  Type type = b.getF32Type();
  random = b.mul(random, orElse(node, b, "std", 1, type));
  return b.cast(b.add(random, orElse(node, b, "mean", 0, type)),
                node.resultType());
}

static Results importExponential(Node &node, ModelBuilder &b) {
  Value share = b.unary(UnaryKind::Neg, uniformRandom(b, wantedShape(node)));
  return b.cast(
      b.mul(b.unary(UnaryKind::Log1p, share), -1 / node.number("lambd", 1)),
      node.resultType());
}

/// An `f64` with 48 random bits.
static Value fineRandom(ModelBuilder &b, ArrayRef<Size> shape) {
  Value coarse = b.cast(uniformRandom(b, shape), b.getF64Type());
  return b.add(coarse,
               b.mul(b.cast(uniformRandom(b, shape), b.getF64Type()), 0x1p-24));
}

static Results importIntegers(Node &node, ModelBuilder &b) {
  Type wide = b.getF64Type();
  Value low = orElse(node, b, "low", 0, wide),
        span = b.sub(node.operand("high", wide), low);
  Value offsets =
      b.unary(UnaryKind::Floor, b.mul(fineRandom(b, wantedShape(node)), span));
  return b.cast(b.add(low, offsets), node.resultType());
}

static Results importPermutation(Node &node, ModelBuilder &b) {
  return b.cast(sort(b, fineRandom(b, node.size("n")), 0, false).indices,
                node.resultType());
}

static Results importUniform(Node &node, ModelBuilder &b) {
  Type type = node.resultType();
  Value random = uniformRandom(b, wantedShape(node));
  if (type.getIntOrFloatBitWidth() < 32) {
    // Rounding to the nearest half-precision float could give 1.
    double steps = std::ldexp(1, cast<FloatType>(type).getFPMantissaWidth());
    random = b.mul(b.unary(UnaryKind::Floor, b.mul(random, steps)), 1 / steps);
  }
  if (node.has("from") || node.has("to")) {
    double low = node.number("from", 0);
    random = b.add(b.mul(random, node.number("to", 1) - low), low);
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
    {"rand rand_like uniform", importUniform},
    {"randn randn_like normal normal_functional", importNormal},
    {"exponential", importExponential},
    {"randint randint_like", importIntegers},
    {"randperm", importPermutation},
};

ArrayRef<Rule> randomRules() { return kRules; }

} // namespace raddle::frontend::pt2
