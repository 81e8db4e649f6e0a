// Layer, RMS, group, instance and batch norm.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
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

/// The native operators also give each row's mean and reciprocal deviation.
static Results withStatistics(Node &node, ModelBuilder &b, Value result,
                              Value rows) {
  if (!node.hasTensorResult(2) || b.isTraining())
    return result;
  rows = b.widen(rows);
  Value spread = b.add(variance(b, rows, -1, 0), node.number("eps", 1e-5));
  Results results{result, b.mean(rows, -1), b.unary(UnaryKind::Rsqrt, spread)};
  for (size_t index : {1, 2})
    results[index] = b.cast(b.reshape(results[index], node.resultShape(index)),
                            node.resultType(index));
  return results;
}

static Results importLayerNorm(Node &node, ModelBuilder &b) {
  auto [input, gain, bias] = Operands(node);
  int64_t firstDim = b.normalizeDim(-std::ssize(node.sizes("normalized_shape")),
                                    typeOf(input).getRank());
  Value result =
      layerNorm(b, input, firstDim, gain, bias, node.number("eps", 1e-5));
  return withStatistics(node, b, result, flattenFrom(b, input, firstDim));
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
  int64_t groups = node.integer(node.has("group") ? "group" : "num_groups");
  Value result =
      groupNorm(b, input, groups, gain, bias, node.number("eps", 1e-5));
  Shape grouped(shapeOf(input));
  grouped[1] = floorDiv(grouped[1], groups);
  grouped.insert(grouped.begin() + 1, b.size(groups));
  return withStatistics(node, b, result,
                        flattenFrom(b, b.reshape(input, grouped), 2));
}

/// The result of a norm that keeps running statistics, and updates them.
static Results normalizeAndMeasure(Node &node, ModelBuilder &b,
                                   bool perInstance) {
  if (!b.isTraining() && node.isState("running_mean"))
    throw Unsupported(
        "it is in training mode, which updates its running statistics; call "
        "model.eval() before exporting, or pass --mode train");
  auto [input, gain, bias] = Operands(node);
  Value mean = node.tensor("running_mean");
  auto [result, nextMean, nextVariance] =
      measuredNorm(b, input, mean, node.tensor("running_var"), gain, bias,
                   node.number("eps"), node.number("momentum"), perInstance);
  Results results = withStatistics(node, b, result,
                                   flattenFrom(b, b.swapDims(input, 0, 1), 1));
  // The functional form gives them as results, after the batch's own.
  if (node.countResults() == 5) {
    results.resize(3);
    results.append({nextMean, nextVariance});
    return results;
  }
  node.write("running_mean", nextMean);
  node.write("running_var", nextVariance);
  return results;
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
  if (!node.flag("training")) {
    // It measures nothing, so its statistics are empty.
    Results results = normalizeByRunningStatistics(node, b);
    for (size_t index = 1; index < 3 && node.hasTensorResult(index); ++index)
      if (Shape shape = node.resultShape(index);
          product(b.getContext(), shape).is(0))
        results.push_back(b.splat(0.0, node.resultType(index), shape));
    return results;
  }
  if (node.has("running_mean"))
    return normalizeAndMeasure(node, b, /*perInstance=*/false);
  // It is an instance norm of one instance, whose space includes the batch.
  auto [input, gain, bias] = Operands(node);
  Value instance = b.unsqueeze(b.swapDims(input, 0, 1), 0);
  Value result = instanceNorm(b, instance, gain, bias, node.number("eps"));
  return withStatistics(node, b, b.swapDims(b.squeeze(result, 0), 0, 1),
                        flattenFrom(b, b.squeeze(instance, 0), 1));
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
