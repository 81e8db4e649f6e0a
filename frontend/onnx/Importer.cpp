// Declares an ONNX model's inputs and outputs, and imports what lies between.

#include "frontend/onnx/Importer.h"

#include "frontend/onnx/GraphImporter.h"
#include "frontend/onnx/State.h"
#include "frontend/onnx/Tensors.h"

namespace raddle::frontend {

using graph::BuildError;

/// ONNX records no typical sizes. The first dynamic dimension is usually a
/// batch, and the others are lengths.
constexpr int64_t kExampleBatch = 1;
constexpr int64_t kExampleLength = 128;

static Shape declaredShape(ModelBuilder &b, const onnx::ValueInfoProto &input,
                           const ImportOptions &options) {
  const onnx::TypeProto::Tensor &type = input.type().tensor_type();
  if (!type.has_shape()) {
    for (const auto &[name, extents] : options.fixedShapes)
      if (name == input.name())
        return graph::constantShape(b.getContext(), extents);
    throw BuildError(
        "its number of dimensions is not declared; give it with --shape");
  }

  Shape shape;
  int64_t example = kExampleBatch;
  for (const onnx::TensorShapeProto::Dimension &dim : type.shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      shape.push_back(b.size(dim.dim_value()));
      continue;
    }
    bool isNamed = !dim.dim_param().empty() && dim.dim_param() != "?";
    shape.push_back(
        b.symbol(isNamed ? dim.dim_param()
                         : input.name() + "_dim" + std::to_string(shape.size()),
                 std::exchange(example, kExampleLength)));
  }
  return shape;
}

/// An input with an initializer is a weight, which is compiled in.
static llvm::StringMap<Value> addInputs(ModelBuilder &b,
                                        const onnx::GraphProto &graph,
                                        const ImportOptions &options) {
  llvm::StringSet<> initialized;
  for (const onnx::TensorProto &tensor : graph.initializer())
    initialized.insert(tensor.name());

  llvm::StringMap<Value> inputs;
  for (const onnx::ValueInfoProto &input : graph.input()) {
    if (initialized.contains(input.name()))
      continue;
    try {
      if (!input.type().has_tensor_type())
        throw BuildError("only tensors are supported; export the model with "
                         "tensors as inputs");
      Type elementType = importElementType(
          b.getContext(), input.type().tensor_type().elem_type());
      inputs[input.name()] = b.addInput(
          input.name(), declaredShape(b, input, options), elementType);
    } catch (const BuildError &error) {
      throw BuildError("input '" + input.name() + "': " + error.what());
    }
  }
  return inputs;
}

OwningOpRef<ModuleOp> importOnnx(StringRef path, MLIRContext *context,
                                 const ImportOptions &options) {
  try {
    OnnxModelFile file(path);
    const onnx::GraphProto &graph = file.getModel().graph();
    ModelBuilder b(context, options);
    FailureOr<SmallVector<Value>> outputs =
        OnnxGraphImporter(b, file).run(addInputs(b, graph, options));
    if (failed(outputs))
      return nullptr;
    for (auto [declared, value] : llvm::zip(graph.output(), *outputs))
      b.addOutput(declared.name(), value);
    if (options.trains) {
      markTables(b.getState());
      warnOfExporterChanges(b.getState(), graph);
    }
    return b.finish();
  } catch (const std::exception &error) {
    // Besides `BuildError`, libonnx and the file system throw.
    emitError(UnknownLoc::get(context), error.what());
    return nullptr;
  }
}

} // namespace raddle::frontend
