// Layer, RMS, group, instance and batch norm.

#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

#include <limits>

namespace raddle::frontend::pt2 {
using namespace graph;

namespace {
/// The operands that every norm takes; the last two may be null.
struct Operands {
  explicit Operands(Node &node)
      : input(node.tensor("input")), gain(node.optionalTensor("weight")),
        bias(node.optionalTensor("bias")) {
    node.ignore({"cudnn_enable", "cudnn_enabled", "momentum"});
  }
  Value input, gain, bias;
};
} // namespace

static Results importLayerNorm(Node &node, ModelBuilder &b) {
  auto [input, gain, bias] = Operands(node);
  return layerNorm(b, input, -std::ssize(node.sizes("normalized_shape")), gain,
                   bias, node.number("eps", 1e-5));
}

static Results importRmsNorm(Node &node, ModelBuilder &b) {
  auto [input, gain, bias] = Operands(node);
  double epsilon = elementTypeOf(input).isF64()
                       ? std::numeric_limits<double>::epsilon()
                       : std::numeric_limits<float>::epsilon();
  return rmsNorm(b, input, -std::ssize(node.sizes("normalized_shape")), gain,
                 node.number("eps", epsilon));
}

static Results importGroupNorm(Node &node, ModelBuilder &b) {
  auto [input, gain, bias] = Operands(node);
  node.ignore({"N", "C", "HxW"}); // The input's shape.
  return groupNorm(b, input,
                   node.integer(node.has("group") ? "group" : "num_groups"),
                   gain, bias, node.number("eps", 1e-5));
}

/// The result of a norm that keeps running statistics, and updates them.
static Results normalizeAndMeasure(Node &node, ModelBuilder &b,
                                   bool perInstance) {
  if (!b.isTraining())
    throw Unsupported(
        "it is in training mode, which updates its running statistics; call "
        "model.eval() before exporting, or pass --mode train");
  auto [input, gain, bias] = Operands(node);
  Value mean = node.tensor("running_mean");
  auto [result, nextMean, nextVariance] =
      measuredNorm(b, input, mean, node.tensor("running_var"), gain, bias,
                   node.number("eps"), node.number("momentum"), perInstance);
  // The functional form gives them as results, after the batch's own.
  if (node.countResults() == 5)
    return {result, Value(), Value(), nextMean, nextVariance};
  node.write("running_mean", nextMean);
  node.write("running_var", nextVariance);
  return result;
}

static Value normalizeByRunningStatistics(Node &node, ModelBuilder &b) {
  auto [input, gain, bias] = Operands(node);
  Value mean = node.tensor("running_mean");
  return batchNorm(b, input, mean, node.tensor("running_var"), gain, bias,
                   node.number("eps"));
}

static Results importInstanceNorm(Node &node, ModelBuilder &b) {
  if (!node.flag("use_input_stats"))
    return normalizeByRunningStatistics(node, b);
  if (node.has("running_mean"))
    return normalizeAndMeasure(node, b, /*perInstance=*/true);
  auto [input, gain, bias] = Operands(node);
  return instanceNorm(b, input, gain, bias, node.number("eps"));
}

static Results importBatchNorm(Node &node, ModelBuilder &b) {
  if (!node.flag("training"))
    return normalizeByRunningStatistics(node, b);
  if (node.has("running_mean"))
    return normalizeAndMeasure(node, b, /*perInstance=*/false);
  // It is an instance norm of one instance, whose space includes the batch.
  auto [input, gain, bias] = Operands(node);
  Value instance = b.unsqueeze(b.swapDims(input, 0, 1), 0);
  Value result = instanceNorm(b, instance, gain, bias, node.number("eps"));
  return b.swapDims(b.squeeze(result, 0), 0, 1);
}

constexpr Rule kRules[] = {
    {"layer_norm native_layer_norm", importLayerNorm},
    {"rms_norm _fused_rms_norm", importRmsNorm},
    {"group_norm native_group_norm", importGroupNorm},
    {"instance_norm", importInstanceNorm},
    {"batch_norm native_batch_norm _native_batch_norm_legit "
     "_native_batch_norm_legit_no_training _native_batch_norm_legit_functional",
     importBatchNorm},
};

ArrayRef<Rule> normalizationRules() { return kRules; }

} // namespace raddle::frontend::pt2
