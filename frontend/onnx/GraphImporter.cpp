// Walks graphs and functions, and hands each node to its rule.

#include "frontend/onnx/GraphImporter.h"

#include "dialects/graph/Location.h"
#include "frontend/onnx/Definitions.h"
#include "frontend/onnx/Rules.h"
#include "frontend/onnx/State.h"
#include "frontend/onnx/Tensors.h"

#include "llvm/ADT/ScopeExit.h"

using onnx::AttributeProto;
using onnx::NodeProto;

namespace raddle::frontend {

using graph::BuildError;

constexpr int kMaxCallDepth = 100;

OnnxGraphImporter::OnnxGraphImporter(ModelBuilder &b, OnnxModelFile &file)
    : b(b), file(file), evaluator(b) {
  for (const onnx::FunctionProto &function : file.getModel().functions())
    functions[{canonicalDomain(function.domain()), function.name(),
               function.overload()}] = &function;
}

FailureOr<SmallVector<Value>>
OnnxGraphImporter::run(llvm::StringMap<Value> inputs) {
  Frame frame{.opsets = opsetVersions(file.getModel().opset_import())};
  Scope scope{.frame = frame, .values = std::move(inputs)};
  Values outputs = importGraph(file.getModel().graph(), scope);
  if (failed(unsupported.report("Rewrite those parts of the model with other "
                                "operators, and export it again.")) ||
      hasError)
    return failure();
  return outputs;
}

Value OnnxGraphImporter::lookUp(StringRef name, Scope &scope) {
  for (Scope *owner = &scope; owner; owner = owner->parent) {
    if (auto found = owner->values.find(name); found != owner->values.end())
      return found->second;
    if (const onnx::TensorProto *tensor = owner->initializers.lookup(name))
      return owner->values[name] =
                 importTensor(b, file, *tensor, name, TensorKind::Initializer);
  }
  throw BuildError(
      "'" + name +
      "' is read before anything defines it; export the model again");
}

SmallVector<Value> OnnxGraphImporter::importGraph(const onnx::GraphProto &graph,
                                                  Scope &scope) {
  if (!graph.sparse_initializer().empty())
    throw BuildError(
        "sparse initializers are not supported; store them as dense tensors");
  for (const onnx::TensorProto &tensor : graph.initializer())
    scope.initializers[tensor.name()] = &tensor;
  if (b.isTraining())
    addInitializersToState(b, file, graph, scope.values);
  for (const NodeProto &node : graph.node())
    importNode(node, scope);
  Values outputs;
  for (const onnx::ValueInfoProto &output : graph.output())
    outputs.push_back(lookUp(output.name(), scope));
  return outputs;
}

static std::string qualifiedName(const NodeProto &node) {
  StringRef domain = canonicalDomain(node.domain());
  return domain.empty() ? node.op_type()
                        : (domain + "." + node.op_type()).str();
}

/// A function's node as one call makes it.
static NodeProto
instantiate(NodeProto node,
            const llvm::StringMap<const AttributeProto *> &attributes,
            const llvm::StringSet<> &absentInputs) {
  for (std::string &input : *node.mutable_input())
    if (absentInputs.contains(input))
      input.clear();
  google::protobuf::RepeatedPtrField<AttributeProto> written;
  written.Swap(node.mutable_attribute());
  for (const AttributeProto &attribute : written) {
    const AttributeProto *value =
        attribute.ref_attr_name().empty()
            ? &attribute
            : attributes.lookup(attribute.ref_attr_name());
    if (value)
      (*node.add_attribute() = *value).set_name(attribute.name());
  }
  return node;
}

void OnnxGraphImporter::importNode(const NodeProto &written, Scope &scope) {
  const Frame &frame = scope.frame;
  NodeProto node = instantiate(written, frame.attributes, frame.absentInputs);
  bool isHidden = frame.isDefinition;
  auto restore =
      llvm::make_scope_exit([&, outer = b.getLoc()] { b.setLoc(outer); });
  if (!isHidden)
    b.setLoc(graph::nodeLocation(b.getContext(),
                                 node.name().empty() && node.output_size()
                                     ? node.output(0)
                                     : node.name()));

  Values outputs;
  try {
    outputs = importOperator(node, scope);
  } catch (const UnsupportedUse &use) {
    if (isHidden)
      throw UnsupportedUse(*use.what()
                               ? std::string(use.what())
                               : "it is defined with " + node.op_type());
    unsupported.add(qualifiedName(node), b.getLoc(), use.what());
  } catch (const BuildError &error) {
    if (isHidden)
      throw;
    // Later errors tend to repeat the first, as each weight of a missing file
    // does.
    if (!std::exchange(hasError, true))
      b.emitError(qualifiedName(node) + ": " + error.what());
  }
  outputs.resize(node.output_size());
  for (auto [name, value] : llvm::zip(node.output(), outputs))
    if (!name.empty())
      scope.values[name] = value;
}

SmallVector<Value> OnnxGraphImporter::importOperator(const NodeProto &node,
                                                     Scope &scope) {
  auto readInputs = [&] {
    return llvm::map_to_vector(node.input(), [&](StringRef name) {
      return name.empty() ? Value() : lookUp(name, scope);
    });
  };
  StringRef domain = canonicalDomain(node.domain());
  if (auto local = functions.find({domain, node.op_type(), node.overload()});
      local != functions.end())
    return call(*local->second, node, readInputs(), scope.frame,
                /*isDefinition=*/false);

  if (!domain.empty())
    throw UnsupportedUse("");
  int opset = scope.frame.opsets.lookup("");
  if (opset < kOldestOpset && !scope.frame.isDefinition)
    throw UnsupportedUse("it is in a function or graph of opset " +
                         Twine(opset));
  std::optional<OnnxDefinition> definition =
      OnnxDefinition::find(node.op_type(), opset);
  if (!definition)
    throw UnsupportedUse("opset " + Twine(opset) + " has no such operator");
  bool isIf = node.op_type() == "If";
  if (!isIf && !findOnnxRule(node.op_type(), opset) &&
      !definition->hasFunction())
    throw UnsupportedUse("");

  definition->check(node);
  Values inputs = readInputs();
  for (auto [name, input] : llvm::zip(node.input(), inputs))
    if (!name.empty() && !input)
      return {};
  return isIf ? importIf(node, inputs[0], scope)
              : importStandardOperator(node, inputs, *definition, scope.frame);
}

SmallVector<Value> OnnxGraphImporter::importStandardOperator(
    const NodeProto &node, ArrayRef<Value> inputs,
    const OnnxDefinition &definition, const Frame &frame) {
  const OnnxRule *rule =
      findOnnxRule(node.op_type(), frame.caller ? frame.opsets.lookup("")
                                                : file.getWrittenOpset());
  OnnxNode view(node, inputs, b, file, evaluator);
  Value first = rule ? rule->import(view, b) : Value();
  if (!first) {
    std::optional<onnx::FunctionProto> function =
        definition.function(node, inputs);
    if (!function)
      throw UnsupportedUse(
          "ONNX gives no definition for these inputs and attributes");
    return call(*function, node, inputs, frame, /*isDefinition=*/true);
  }

  view.checkAllAttributesWereRead();
  view.bind(0, first);
  Values outputs(view.outputs());
  for (auto [index, output] : llvm::enumerate(outputs)) {
    if (output)
      output = evaluator.fold(output);
    else if (view.wantsOutput(index))
      throw UnsupportedUse("it asks for the optional output " + Twine(index));
  }
  return outputs;
}

SmallVector<Value> OnnxGraphImporter::importIf(const NodeProto &node,
                                               Value condition, Scope &scope) {
  std::optional<Shape> truth = evaluator.sizes(condition);
  if (!truth)
    throw UnsupportedUse("its condition depends on the values in a tensor");
  if (truth->size() != 1)
    throw BuildError("the condition must have one element");
  if (!truth->front().asConstant())
    throw UnsupportedUse(
        "its condition depends on a dynamic dimension, which --shape can fix");

  StringRef taken = truth->front().is(0) ? "else_branch" : "then_branch";
  auto branch =
      llvm::find_if(node.attribute(), [&](const AttributeProto &attribute) {
        return attribute.name() == taken;
      });
  if (branch->g().output_size() != node.output_size())
    throw BuildError("its " + taken + " has a different number of outputs");
  Scope inner{.frame = scope.frame, .parent = &scope};
  return importGraph(branch->g(), inner);
}

SmallVector<Value> OnnxGraphImporter::call(const onnx::FunctionProto &function,
                                           const NodeProto &node,
                                           ArrayRef<Value> inputs,
                                           const Frame &caller,
                                           bool isDefinition) {
  int depth = 0;
  for (const Frame *active = &caller; active; active = active->caller)
    if (active->function == &function || ++depth > kMaxCallDepth)
      throw BuildError("the function calls itself, or is nested too deeply");
  if (node.input_size() > function.input_size() ||
      node.output_size() > function.output_size())
    throw BuildError("the node has more inputs or outputs than its function");

  Frame frame{.opsets = opsetVersions(function.opset_import()),
              .caller = &caller,
              .function = &function,
              .isDefinition = isDefinition};
  frame.opsets.try_emplace("", caller.opsets.lookup(""));
  for (const auto *attributes :
       {&function.attribute_proto(), &node.attribute()})
    for (const AttributeProto &attribute : *attributes)
      frame.attributes[attribute.name()] = &attribute;

  Scope scope{.frame = frame};
  for (auto [index, name] : llvm::enumerate(function.input())) {
    if (index < inputs.size() && !node.input(index).empty())
      scope.values[name] = inputs[index];
    else
      frame.absentInputs.insert(name);
  }
  for (const NodeProto &inner : function.node())
    importNode(inner, scope);

  Values outputs;
  for (auto [actual, formal] : llvm::zip(node.output(), function.output()))
    outputs.push_back(actual.empty() ? Value() : lookUp(formal, scope));
  return outputs;
}

} // namespace raddle::frontend
