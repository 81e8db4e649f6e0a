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
};

ArrayRef<OnnxRule> onnxActivationRules();
ArrayRef<OnnxRule> onnxAttentionRules();
ArrayRef<OnnxRule> onnxElementwiseRules();
ArrayRef<OnnxRule> onnxIndexingRules();
ArrayRef<OnnxRule> onnxLossRules();
ArrayRef<OnnxRule> onnxNormalizationRules();
ArrayRef<OnnxRule> onnxReductionRules();
ArrayRef<OnnxRule> onnxResizeRules();
ArrayRef<OnnxRule> onnxSourceRules();
ArrayRef<OnnxRule> onnxViewRules();
ArrayRef<OnnxRule> onnxWindowRules();

/// Null if no rule imports this standard operator.
const OnnxRule *findOnnxRule(StringRef name, int opset);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_RULES_H
