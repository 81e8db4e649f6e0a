// Normalisation layers.

#include "frontend/common/Layers.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

static double epsilonOf(OnnxNode &node) {
  node.ignore("stash_type"); // Norms compute in f32 at least.
  return node.real("epsilon", 1e-5f);
}

static Value importLayerNorm(OnnxNode &node, ModelBuilder &b) {
  int64_t firstDim = node.axis("axis", -1);
  double epsilon = epsilonOf(node);
  if (node.wantsOutput(1) || node.wantsOutput(2)) {
    auto dims = llvm::to_vector(llvm::seq(firstDim, node.rank()));
    Value x = b.cast(node.input(0), b.getF32Type());
    node.bind(1, b.mean(x, dims));
    node.bind(
        2, b.unary(UnaryKind::Rsqrt, b.add(variance(b, x, dims, 0), epsilon)));
  }
  return layerNorm(b, node.input(0), firstDim, node.input(1), node.input(2),
                   epsilon);
}

static Value importRmsNorm(OnnxNode &node, ModelBuilder &b) {
  Value result = rmsNorm(b, node.input(0), node.axis("axis", -1), node.input(1),
                         epsilonOf(node));
  return b.cast(result, elementTypeOf(node.input(1)));
}

static Value importBatchNorm(OnnxNode &node, ModelBuilder &b) {
  node.ignore("momentum");
  if (node.flag("training_mode"))
    throw UnsupportedUse(
        "it is in training mode; call eval() before exporting");
  return batchNorm(b, node.input(0), node.input(3), node.input(4),
                   node.input(1), node.input(2), epsilonOf(node));
}

static Value importInstanceNorm(OnnxNode &node, ModelBuilder &b) {
  return instanceNorm(b, node.input(0), node.input(1), node.input(2),
                      epsilonOf(node));
}

static Value importGroupNorm(OnnxNode &node, ModelBuilder &b) {
  return groupNorm(b, node.input(0), node.integer("num_groups"), node.input(1),
                   node.input(2), epsilonOf(node));
}

static Value importLpNorm(OnnxNode &node, ModelBuilder &b) {
  int64_t order = node.integer("p", 2), dim = node.axis("axis", -1);
  if (order != 1 && order != 2)
    throw UnsupportedUse("its order p is " + Twine(order));
  Value x = b.widen(node.input(0));
  Value length =
      order == 1 ? b.reduce(ReduceKind::Sum, b.unary(UnaryKind::Abs, x), dim)
                 : b.unary(UnaryKind::Sqrt,
                           b.reduce(ReduceKind::Sum, b.mul(x, x), dim));
  Value zero = b.splatLike(length, 0);
  return b.cast(
      b.select(b.compare(Predicate::Eq, length, zero), zero, b.div(x, length)),
      elementTypeOf(node.input(0)));
}

static Value importLocalResponseNorm(OnnxNode &node, ModelBuilder &b) {
  int64_t width = node.integer("size");
  Value x = b.widen(node.input(0));
  PoolOptions channels{.kernel = {width},
                       .strides = {1},
                       .dilations = {1},
                       .padLow = {(width - 1) / 2},
                       .padHigh = {width / 2}};
  Value energy = b.moveDim(averagePool(b, b.moveDim(b.mul(x, x), 1, -1),
                                       channels, /*countsPadding=*/true),
                           -1, 1);
  Value base =
      b.add(b.mul(energy, node.real("alpha", 1e-4)), node.real("bias", 1));
  Value divisor = b.binary(BinaryKind::Pow, base,
                           b.splatLike(base, node.real("beta", 0.75)));
  return b.cast(b.div(x, divisor), elementTypeOf(node.input(0)));
}

constexpr OnnxRule kRules[] = {
    {"LayerNormalization", importLayerNorm},
    {"RMSNormalization", importRmsNorm},
    {"BatchNormalization", importBatchNorm},
    {"InstanceNormalization", importInstanceNorm},
    // Before opset 21 the gain has one element for each group.
    {"GroupNormalization", importGroupNorm, /*sinceOpset=*/21},
    {"LpNormalization", importLpNorm},
    {"LRN", importLocalResponseNorm},
};

ArrayRef<OnnxRule> onnxNormalizationRules() { return kRules; }

} // namespace raddle::frontend
