// Finds the initializers that may be parameters, and their other names.

#include "frontend/onnx/State.h"

#include "frontend/onnx/ModelFile.h"
#include "frontend/onnx/Tensors.h"

using onnx::NodeProto;
using onnx::TensorProto;

namespace raddle::frontend {

/// The values that a layer takes as a filter, a bias or a slope.
static llvm::StringSet<> findLayerOperands(const onnx::GraphProto &graph) {
  llvm::StringSet<> initializers, projections, operands;
  for (const TensorProto &tensor : graph.initializer())
    if (!tensor.dims().empty() && *tensor.dims().rbegin() == 1)
      initializers.insert(tensor.name());
  for (const NodeProto &node : graph.node()) {
    auto takes = [&](const llvm::StringSet<> &names) {
      return llvm::any_of(node.input(),
                          [&](StringRef name) { return names.contains(name); });
    };
    StringRef kind = node.op_type();
    if (kind == "MatMul" && takes(initializers))
      projections.insert_range(node.output());
    if (llvm::is_contained({"Gemm", "MatMul", "Conv", "ConvTranspose", "PRelu",
                            "BatchNormalization", "InstanceNormalization"},
                           kind) ||
        (kind == "Add" && takes(projections)))
      operands.insert_range(node.input());
  }
  return operands;
}

void addInitializersToState(ModelBuilder &b, OnnxModelFile &file,
                            const onnx::GraphProto &graph,
                            llvm::StringMap<Value> &values) {
  llvm::StringMap<SmallVector<std::string>> copies;
  for (const NodeProto &node : graph.node())
    if (node.op_type() == "Identity" && node.input_size() == 1)
      llvm::append_range(copies[node.input(0)], node.output());
  llvm::StringSet<> layerOperands = findLayerOperands(graph);

  for (const TensorProto &tensor : graph.initializer()) {
    if (!llvm::is_contained({TensorProto::FLOAT, TensorProto::DOUBLE,
                             TensorProto::FLOAT16, TensorProto::BFLOAT16},
                            tensor.data_type()))
      continue;
    // One number in a vector is a scalar too, unless a layer of width 1 owns
    // it.
    bool isScalar =
        llvm::all_of(tensor.dims(), [](int64_t n) { return n == 1; }) &&
        (tensor.dims().empty() || !layerOperands.contains(tensor.name()));
    if (isScalar)
      continue;
    SmallVector<std::string> names{tensor.name()};
    names.append(copies.lookup(tensor.name()));
    Value value =
        importTensor(b, file, tensor, tensor.name(), TensorKind::State);
    b.getState().add(names, value, ModelState::Role::Trains);
    values[tensor.name()] = value;
  }
}

} // namespace raddle::frontend
