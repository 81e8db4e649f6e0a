// Checks nodes against libonnx's schemas, and fetches their function bodies.

#include "frontend/onnx/Definitions.h"

#include "dialects/graph/Size.h"
#include "frontend/onnx/Tensors.h"

#include <onnx/defs/schema.h>

namespace raddle::frontend {

using graph::BuildError;

std::optional<OnnxDefinition> OnnxDefinition::find(const std::string &name,
                                                   int opset) {
  const onnx::OpSchema *schema = onnx::OpSchemaRegistry::Schema(name, opset);
  if (!schema)
    return std::nullopt;
  return OnnxDefinition(*schema, opset);
}

void OnnxDefinition::check(const onnx::NodeProto &node) const {
  try {
    schema->Verify(node);
  } catch (const std::exception &error) {
    throw BuildError("the node is not valid ONNX: " +
                     StringRef(error.what()).trim());
  }
  // The schema lets a variadic input be left out, but no operator gives that a
  // meaning.
  const auto &formals = schema->inputs();
  if (formals.empty() || formals.back().GetOption() != onnx::OpSchema::Variadic)
    return;
  for (int i = static_cast<int>(formals.size()) - 1; i < node.input_size(); ++i)
    if (node.input(i).empty())
      throw BuildError(
          "the node is not valid ONNX: one of its inputs has no name");
}

bool OnnxDefinition::hasFunction() const {
  return schema->HasFunction() || schema->HasContextDependentFunction();
}

/// A body states its own opset, so any version serves; the nearest is best.
static int nearestVersion(ArrayRef<int> ascending, int opset) {
  const int *newer = llvm::upper_bound(ascending, opset);
  return newer == ascending.begin() ? *newer : newer[-1];
}

static onnx::TypeProto typeProtoOf(Value tensor) {
  onnx::TypeProto type;
  if (!tensor)
    return type;
  type.mutable_tensor_type()->set_elem_type(
      onnxDataType(graph::elementTypeOf(tensor)));
  onnx::TensorShapeProto *shape = type.mutable_tensor_type()->mutable_shape();
  for (Size extent : graph::shapeOf(tensor)) {
    onnx::TensorShapeProto::Dimension *dim = shape->add_dim();
    if (std::optional<int64_t> constant = extent.asConstant())
      dim->set_dim_value(*constant);
  }
  return type;
}

std::optional<onnx::FunctionProto>
OnnxDefinition::function(const onnx::NodeProto &node,
                         ArrayRef<Value> inputs) const {
  onnx::FunctionProto body;
  if (schema->HasContextDependentFunction()) {
    std::vector<onnx::TypeProto> types;
    llvm::transform(inputs, std::back_inserter(types), typeProtoOf);
    if (!schema->BuildContextDependentFunction(
            onnx::FunctionBodyBuildContextImpl(node, types), body,
            nearestVersion(schema->context_dependent_function_opset_versions(),
                           opset)))
      return std::nullopt;
  } else if (schema->HasFunction()) {
    body = *schema->GetFunction(
        nearestVersion(schema->function_opset_versions(), opset));
  } else {
    return std::nullopt;
  }
  for (const auto &[name, attribute] : schema->attributes())
    if (attribute.default_value.has_type())
      *body.add_attribute_proto() = attribute.default_value;
  return body;
}

} // namespace raddle::frontend
