// What the ONNX standard says about its operators.

#ifndef RADDLE_FRONTEND_ONNX_DEFINITIONS_H
#define RADDLE_FRONTEND_ONNX_DEFINITIONS_H

#include "dialects/graph/Types.h"

#include <onnx/onnx_pb.h>

namespace onnx {
class OpSchema;
} // namespace onnx

namespace raddle::frontend {

/// A standard operator at one opset.
class OnnxDefinition {
public:
  /// Nothing if the opset has no such operator.
  static std::optional<OnnxDefinition> find(const std::string &name, int opset);

  /// Throws `graph::BuildError` if the node's arity or attributes are wrong.
  void check(const onnx::NodeProto &node) const;
  bool hasFunction() const;
  /// The operator in terms of others, with its attributes' defaults. Absent
  /// inputs are null.
  std::optional<onnx::FunctionProto> function(const onnx::NodeProto &node,
                                              ArrayRef<Value> inputs) const;

private:
  OnnxDefinition(const onnx::OpSchema &schema, int opset)
      : schema(&schema), opset(opset) {}

  const onnx::OpSchema *schema;
  int opset;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_DEFINITIONS_H
