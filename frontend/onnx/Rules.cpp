// Looks an operator up in the tables of all the families.

#include "frontend/onnx/Rules.h"

namespace raddle::frontend {

const OnnxRule *findOnnxRule(StringRef name, int opset) {
  const OnnxRule *best = nullptr;
  for (ArrayRef<OnnxRule> family :
       {onnxActivationRules(), onnxAttentionRules(), onnxDetectionRules(),
        onnxTextRules(), onnxElementwiseRules(), onnxFusedRules(),
        onnxFusedAttentionRules(), onnxIndexingRules(), onnxLossRules(),
        onnxNormalizationRules(), onnxQuantizationRules(), onnxRecurrentRules(),
        onnxReductionRules(), onnxResizeRules(), onnxSequenceRules(),
        onnxSignalRules(), onnxSourceRules(), onnxViewRules(),
        onnxWindowRules()})
    for (const OnnxRule &rule : family)
      if (rule.name == name && rule.sinceOpset <= opset &&
          (!best || best->sinceOpset < rule.sinceOpset))
        best = &rule;
  return best;
}

} // namespace raddle::frontend
