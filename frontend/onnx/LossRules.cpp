// The losses over classes.

#include "frontend/common/Layers.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

static Value lossOfScores(OnnxNode &node, ModelBuilder &b, Value scores) {
  ClassLossOptions options{.classWeights = node.input(2)};
  if (node.has("ignore_index"))
    options.ignoredLabel = node.integer("ignore_index");
  StringRef reduction = node.text("reduction", "mean");
  if (reduction == "none")
    options.reduction = LossReduction::None;
  else if (reduction == "sum")
    options.reduction = LossReduction::Sum;
  else if (reduction != "mean")
    throw Unsupported("its reduction is '" + reduction + "'");
  return b.cast(classLoss(b, scores, node.input(1), 1, options),
                elementTypeOf(node.input(0)));
}

static Value importLikelihoodLoss(OnnxNode &node, ModelBuilder &b) {
  return lossOfScores(node, b, b.widen(node.input(0)));
}

static Value importCrossEntropy(OnnxNode &node, ModelBuilder &b) {
  Value scores = logSoftmax(b, b.widen(node.input(0)), 1);
  node.bind(1, b.cast(scores, elementTypeOf(node.input(0))));
  return lossOfScores(node, b, scores);
}

constexpr OnnxRule kRules[] = {
    {"NegativeLogLikelihoodLoss", importLikelihoodLoss},
    {"SoftmaxCrossEntropyLoss", importCrossEntropy},
};

ArrayRef<OnnxRule> onnxLossRules() { return kRules; }

} // namespace raddle::frontend
