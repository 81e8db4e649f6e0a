// The tables that say how each ONNX operator is imported.

#ifndef RADDLE_FRONTEND_ONNX_RULES_H
#define RADDLE_FRONTEND_ONNX_RULES_H

#include "frontend/onnx/Node.h"

namespace raddle::frontend {

struct OnnxRule {
  StringLiteral name;
  /// Returns the first output, or null to leave this node to the operator's
  /// definition as an ONNX function.
  Value (*import)(OnnxNode &node, ModelBuilder &b);
  /// The newest rule that is not newer than the model wins. A converted model
  /// counts as its original opset, since the converter misses some changes of
  /// meaning.
  int sinceOpset = 0;
  /// For an operator outside the standard, which has no schema to check it: how
  /// many of its first inputs must be given. Its name starts with its domain.
  size_t requiredInputs = 0;
};

/// With the strides and the padding that the attributes of `node` give.
Value convolve(OnnxNode &node, ModelBuilder &b, Value image, Value filter);

ArrayRef<OnnxRule> onnxActivationRules();
ArrayRef<OnnxRule> onnxAttentionRules();
ArrayRef<OnnxRule> onnxDetectionRules();
ArrayRef<OnnxRule> onnxTextRules();
ArrayRef<OnnxRule> onnxElementwiseRules();
ArrayRef<OnnxRule> onnxFusedRules();
ArrayRef<OnnxRule> onnxFusedAttentionRules();
ArrayRef<OnnxRule> onnxIndexingRules();
ArrayRef<OnnxRule> onnxLossRules();
ArrayRef<OnnxRule> onnxNormalizationRules();
ArrayRef<OnnxRule> onnxQuantizationRules();
ArrayRef<OnnxRule> onnxRecurrentRules();
ArrayRef<OnnxRule> onnxReductionRules();
ArrayRef<OnnxRule> onnxResizeRules();
ArrayRef<OnnxRule> onnxSequenceRules();
ArrayRef<OnnxRule> onnxSignalRules();
ArrayRef<OnnxRule> onnxSourceRules();
ArrayRef<OnnxRule> onnxViewRules();
ArrayRef<OnnxRule> onnxWindowRules();

/// Null if no rule imports this operator.
const OnnxRule *findOnnxRule(StringRef name, int opset);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_RULES_H
