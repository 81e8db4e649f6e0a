// Imports the nodes of an ONNX graph, with its functions inlined.

#ifndef RADDLE_FRONTEND_ONNX_GRAPHIMPORTER_H
#define RADDLE_FRONTEND_ONNX_GRAPHIMPORTER_H

#include "frontend/common/ControlFlow.h"
#include "frontend/onnx/ModelFile.h"
#include "frontend/onnx/Node.h"
#include "frontend/onnx/ShapeEvaluator.h"

#include "llvm/ADT/StringSet.h"

namespace raddle::frontend {

class OnnxDefinition;
struct OnnxRule;

/// A node that fails leaves null values, and so do the nodes that read them.
/// The walk goes on, so that one run finds every unsupported operator.
class OnnxGraphImporter {
public:
  OnnxGraphImporter(ModelBuilder &b, OnnxModelFile &file);

  /// The outputs of the model's graph. Fails after emitting diagnostics.
  FailureOr<SmallVector<Value>> run(llvm::StringMap<Value> inputs);

private:
  /// The model, or one call of a function.
  struct Frame {
    OpsetVersions opsets;
    llvm::StringMap<const onnx::AttributeProto *> attributes;
    llvm::StringSet<> absentInputs;
    const Frame *caller = nullptr;
    const onnx::FunctionProto *function = nullptr;
    /// Whether this is the standard's definition of an operator, which the user
    /// has never seen: whatever goes wrong there is the operator's fault.
    bool isDefinition = false;
  };

  struct Scope {
    const Frame &frame;
    Scope *parent = nullptr;
    llvm::StringMap<Value> values;
    llvm::StringMap<const onnx::TensorProto *> initializers;
  };

  Value lookUp(StringRef name, Scope &scope);
  Values importGraph(const onnx::GraphProto &graph, Scope &scope);
  void importNode(const onnx::NodeProto &written, Scope &scope);
  Values importOperator(const onnx::NodeProto &node, Scope &scope);
  Values importStandardOperator(const onnx::NodeProto &node,
                                ArrayRef<Value> inputs,
                                const OnnxDefinition &definition,
                                const Frame &frame);
  /// Empty if the rule leaves the node to its definition.
  std::optional<Values> applyRule(const OnnxRule &rule,
                                  const onnx::NodeProto &node,
                                  ArrayRef<Value> inputs);
  Values importCustom(const CustomOperator &callee, const onnx::NodeProto &node,
                      ArrayRef<Value> inputs);
  void refuseSequences(ArrayRef<Value> values) const;
  Values call(const onnx::FunctionProto &function, const onnx::NodeProto &node,
              ArrayRef<Value> inputs, const Frame &caller, bool isDefinition);

  // ControlOperators.cpp
  Values importControl(const onnx::NodeProto &node, ArrayRef<Value> inputs,
                       Scope &scope);
  Values importBody(const onnx::GraphProto &body, ValueRange inputs,
                    Scope &scope);
  Values importIf(const onnx::NodeProto &node, Value condition, Scope &scope);
  Values importLoop(const onnx::NodeProto &node, OnnxNode &view, Scope &scope);
  Values importScan(const onnx::NodeProto &node, OnnxNode &view, Scope &scope);
  bool isKnownTrue(Value condition);
  /// Whether a loop's body plainly passes on a condition that holds.
  bool keepsGoing(const onnx::GraphProto &body, Scope &scope);

  ModelBuilder &b;
  OnnxModelFile &file;
  ShapeEvaluator evaluator;
  Sequences sequences;
  UnsupportedOperators unsupported;
  bool hasError = false;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_GRAPHIMPORTER_H
