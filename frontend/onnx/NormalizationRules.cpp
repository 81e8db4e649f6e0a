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

/// Running statistics do not train. With a `next` value, a step updates them.
static void keepAsBuffer(ModelBuilder &b, Value statistic, Value next = {}) {
  ModelState::Entry *entry = b.getState().find(statistic);
  if (next && (!entry || entry->next))
    throw Unsupported("its running statistics are not initializers that it "
                      "alone updates");
  if (entry)
    entry->role = ModelState::Role::Buffer;
  if (next)
    entry->next = next;
}

/// The running statistics are inputs and outputs, which the caller keeps.
static Value normalizeStatelessly(OnnxNode &node, ModelBuilder &b,
                                  double momentum) {
  Value x = b.widen(node.input(0));
  auto dims = llvm::to_vector(llvm::seq(node.rank()));
  llvm::erase(dims, 1);
  Value measured[] = {dropDims(b, b.mean(x, dims), dims),
                      dropDims(b, variance(b, x, dims, 0), dims)};
  for (auto [index, now] : llvm::enumerate(measured)) {
    Value old = node.input(3 + index), kept = b.mul(old, momentum);
    node.bind(1 + index, b.add(kept, b.mul(b.cast(now, elementTypeOf(old)),
                                           1 - momentum)));
  }
  return batchNorm(b, node.input(0), measured[0], measured[1], node.input(1),
                   node.input(2), epsilonOf(node));
}

static Value importBatchNorm(OnnxNode &node, ModelBuilder &b) {
  Value x = node.input(0), gain = node.input(1), bias = node.input(2),
        mean = node.input(3), variance = node.input(4);
  double momentum = node.real("momentum", 0.9);
  if (!node.flag("training_mode")) {
    keepAsBuffer(b, mean);
    keepAsBuffer(b, variance);
    return batchNorm(b, x, mean, variance, gain, bias, epsilonOf(node));
  }
  if (!b.isTraining() && !isa<BlockArgument>(mean))
    throw Unsupported("it is in training mode; call eval() before "
                      "exporting, or pass --mode train");
  if (!b.isTraining())
    return normalizeStatelessly(node, b, momentum);
  auto [result, nextMean, nextVariance] =
      measuredNorm(b, x, mean, variance, gain, bias, epsilonOf(node),
                   1 - momentum, /*perInstance=*/false);
  keepAsBuffer(b, mean, nextMean);
  keepAsBuffer(b, variance, nextVariance);
  node.bind(1, nextMean);
  node.bind(2, nextVariance);
  return result;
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
    throw Unsupported("its order p is " + Twine(order));
  Value x = b.widen(node.input(0));
  Value terms = order == 1 ? b.unary(UnaryKind::Abs, x) : b.mul(x, x);
  Value length = detachZeros(b, b.reduce(ReduceKind::Sum, terms, dim));
  if (order == 2)
    length = b.unary(UnaryKind::Sqrt, length);
  Value zero = b.splatLike(length, 0);
  Value isEmpty = b.compare(Predicate::Eq, length, zero);
  return b.cast(
      b.select(isEmpty, zero, b.div(detachWhere(b, isEmpty, x), length)),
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
