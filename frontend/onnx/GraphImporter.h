// Imports the nodes of an ONNX graph, with its branches and functions inlined.

#ifndef RADDLE_FRONTEND_ONNX_GRAPHIMPORTER_H
#define RADDLE_FRONTEND_ONNX_GRAPHIMPORTER_H

#include "frontend/common/UnsupportedOperators.h"
#include "frontend/onnx/ModelFile.h"
#include "frontend/onnx/ShapeEvaluator.h"

#include "llvm/ADT/StringSet.h"

#include <map>

namespace raddle::frontend {

class OnnxDefinition;

/// A node that fails leaves null values, and so do the nodes that read them.
/// The walk goes on, so that one run finds every unsupported operator.
class OnnxGraphImporter {
public:
  OnnxGraphImporter(ModelBuilder &b, OnnxModelFile &file);

  /// The outputs of the model's graph. Fails after emitting diagnostics.
  FailureOr<SmallVector<Value>> run(llvm::StringMap<Value> inputs);

private:
  using Values = SmallVector<Value>;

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
  Values importIf(const onnx::NodeProto &node, Value condition, Scope &scope);
  Values call(const onnx::FunctionProto &function, const onnx::NodeProto &node,
              ArrayRef<Value> inputs, const Frame &caller, bool isDefinition);

  ModelBuilder &b;
  OnnxModelFile &file;
  ShapeEvaluator evaluator;
  /// By domain, name and overload.
  std::map<std::tuple<StringRef, StringRef, StringRef>,
           const onnx::FunctionProto *>
      functions;
  UnsupportedOperators unsupported;
  bool hasError = false;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_GRAPHIMPORTER_H
