// Walks graphs and functions, and hands each node to its rule.

#include "frontend/onnx/GraphImporter.h"

#include "dialects/graph/Location.h"
#include "frontend/common/Traceback.h"
#include "frontend/onnx/Definitions.h"
#include "frontend/onnx/Rules.h"
#include "frontend/onnx/State.h"
#include "frontend/onnx/Tensors.h"

#include "llvm/ADT/ScopeExit.h"

using onnx::AttributeProto;
using onnx::NodeProto;

namespace raddle::frontend {

using graph::BuildError;

OnnxGraphImporter::OnnxGraphImporter(ModelBuilder &b, OnnxModelFile &file)
    : b(b), file(file), evaluator(b) {}

FailureOr<SmallVector<Value>>
OnnxGraphImporter::run(llvm::StringMap<Value> inputs) {
  Frame frame{.opsets = opsetVersions(file.getModel().opset_import())};
  Scope scope{.frame = frame, .values = std::move(inputs)};
  Values outputs = importGraph(file.getModel().graph(), scope);
  if (failed(unsupported.report(b.getOptions().unsupported)) || hasError)
    return failure();
  refuseSequences(outputs);
  return outputs;
}

void OnnxGraphImporter::refuseSequences(ArrayRef<Value> values) const {
  if (llvm::any_of(values,
                   [&](Value value) { return sequences.contains(value); }))
    throw Unsupported("a sequence stands where only a tensor can; join it with "
                      "ConcatFromSequence");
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

/// PyTorch's exporter records the Python line of each node.
static Location locationOf(const NodeProto &node, MLIRContext *context) {
  SourceLine source;
  for (const onnx::StringStringEntryProto &entry : node.metadata_props())
    if (entry.key() == "pkg.torch.onnx.stack_trace")
      source = readTraceback(entry.value());
  return graph::nodeLocation(
      context,
      node.name().empty() && node.output_size() ? node.output(0) : node.name(),
      source.file, source.line);
}

static StringRef remedyFor(const NodeProto &node) {
  StringRef domain = canonicalDomain(node.domain());
  if (domain == "com.microsoft")
    return "export the model again without ONNX Runtime's optimisations";
  return domain.empty() || domain.starts_with("ai.onnx")
             ? "rewrite that part of the model with other operators"
             : "define it as a function in the model, or pass its plug-in with "
               "--plugin";
}

void OnnxGraphImporter::importNode(const NodeProto &written, Scope &scope) {
  const Frame &frame = scope.frame;
  NodeProto node = instantiate(written, frame.attributes, frame.absentInputs);
  bool isHidden = frame.isDefinition;
  auto restore =
      llvm::make_scope_exit([&, outer = b.getLoc()] { b.setLoc(outer); });
  if (!isHidden)
    b.setLoc(locationOf(node, b.getContext()));

  Values outputs;
  try {
    outputs = importOperator(node, scope);
  } catch (const Unsupported &use) {
    if (isHidden)
      throw Unsupported(*use.what() ? std::string(use.what())
                                    : "it is defined with " + node.op_type());
    unsupported.add(qualifiedName(node), b.getLoc(), use, remedyFor(node));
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
    if (!name.empty()) {
      scope.values[name] = value;
      if (!frame.caller && !sequences.contains(value))
        b.probe(name, value);
    }
}

SmallVector<Value> OnnxGraphImporter::importOperator(const NodeProto &node,
                                                     Scope &scope) {
  auto readInputs = [&] {
    return llvm::map_to_vector(node.input(), [&](StringRef name) {
      return name.empty() ? Value() : lookUp(name, scope);
    });
  };
  StringRef domain = canonicalDomain(node.domain());
  if (const onnx::FunctionProto *local = file.findFunction(node))
    return call(*local, node, readInputs(), scope.frame,
                /*isDefinition=*/false);

  auto hasFailedInput = [&](ArrayRef<Value> inputs) {
    return llvm::any_of(llvm::zip(node.input(), inputs), [](auto pair) {
      return !std::get<0>(pair).empty() && !std::get<1>(pair);
    });
  };
  int opset = scope.frame.opsets.lookup("");
  const OnnxRule *rule = findOnnxRule(qualifiedName(node), opset);
  const CustomOperators &customs = b.getOptions().customOperators;
  auto custom = customs.find((domain + "::" + node.op_type()).str());
  if (custom != customs.end() || (rule && rule->requiredInputs != 0)) {
    Values inputs = readInputs();
    if (hasFailedInput(inputs))
      return {};
    return custom != customs.end() ? importCustom(custom->second, node, inputs)
                                   : *applyRule(*rule, node, inputs);
  }
  if (!domain.empty())
    throw Unsupported("");
  if (opset < kOldestOpset && !scope.frame.isDefinition)
    throw Unsupported("it is in a function or graph of opset " + Twine(opset));
  std::optional<OnnxDefinition> definition =
      OnnxDefinition::find(node.op_type(), opset);
  if (!definition)
    throw Unsupported("opset " + Twine(opset) + " has no such operator");
  bool hasBody = llvm::is_contained({"If", "Loop", "Scan"}, node.op_type());
  if (!hasBody && !rule && !definition->hasFunction())
    throw Unsupported("");

  definition->check(node);
  Values inputs = readInputs();
  if (hasFailedInput(inputs))
    return {};
  return hasBody
             ? importControl(node, inputs, scope)
             : importStandardOperator(node, inputs, *definition, scope.frame);
}

SmallVector<Value> OnnxGraphImporter::importStandardOperator(
    const NodeProto &node, ArrayRef<Value> inputs,
    const OnnxDefinition &definition, const Frame &frame) {
  if (const OnnxRule *rule =
          findOnnxRule(node.op_type(), frame.caller ? frame.opsets.lookup("")
                                                    : file.getWrittenOpset()))
    if (std::optional<Values> outputs = applyRule(*rule, node, inputs))
      return *outputs;
  refuseSequences(inputs);
  std::optional<onnx::FunctionProto> function =
      definition.function(node, inputs);
  if (!function)
    throw Unsupported(
        "ONNX gives no definition for these inputs and attributes");
  return call(*function, node, inputs, frame, /*isDefinition=*/true);
}

std::optional<Values> OnnxGraphImporter::applyRule(const OnnxRule &rule,
                                                   const NodeProto &node,
                                                   ArrayRef<Value> inputs) {
  if (inputs.size() < rule.requiredInputs || node.output().empty() ||
      llvm::is_contained(inputs.take_front(rule.requiredInputs), Value()))
    throw BuildError("it needs " + Twine(rule.requiredInputs) +
                     " inputs, and an output");
  if (!rule.name.contains("Sequence") && !rule.name.starts_with("Optional") &&
      rule.name != "Identity")
    refuseSequences(inputs);
  OnnxNode view(node, inputs, b, file, evaluator, sequences);
  Value first = rule.import(view, b);
  if (!first)
    return std::nullopt;

  view.checkAllAttributesWereRead();
  view.bind(0, first);
  Values outputs(view.outputs());
  for (auto [index, output] : llvm::enumerate(outputs)) {
    if (output)
      output = evaluator.fold(output);
    else if (view.wantsOutput(index))
      throw Unsupported("it asks for the optional output " + Twine(index));
  }
  return outputs;
}

static Attribute convertAttribute(ModelBuilder &b,
                                  const AttributeProto &attribute) {
  auto integer = [&](int64_t value) -> Attribute { return b.size(value); };
  auto real = [&](double value) -> Attribute {
    return b.getF64FloatAttr(value);
  };
  switch (attribute.type()) {
  case AttributeProto::INT:
    return integer(attribute.i());
  case AttributeProto::FLOAT:
    return real(attribute.f());
  case AttributeProto::STRING:
    return b.getStringAttr(attribute.s());
  case AttributeProto::INTS:
    return b.getArrayAttr(llvm::map_to_vector(attribute.ints(), integer));
  case AttributeProto::FLOATS:
    return b.getArrayAttr(llvm::map_to_vector(attribute.floats(), real));
  default:
    throw Unsupported("its attribute '" + attribute.name() +
                      "' is not numbers or text");
  }
}

/// The schema's tensors are the node's inputs in order, and its other
/// parameters the node's attributes by name.
Values OnnxGraphImporter::importCustom(const CustomOperator &callee,
                                       const NodeProto &node,
                                       ArrayRef<Value> inputs) {
  refuseSequences(inputs);
  CustomCall call(b, callee);
  int attributesLeft = node.attribute_size();
  for (const CustomOperator::Parameter &parameter :
       callee.parameters.value_or(std::vector(
           inputs.size(), CustomOperator::Parameter{.isTensor = true}))) {
    if (parameter.isWritten)
      throw Unsupported("its plug-in writes to an argument");
    if (parameter.isTensor) {
      Value input = inputs.empty() ? Value() : inputs.consume_front();
      call.add(input ? call.tensor(input) : b.getUnitAttr());
      continue;
    }
    auto given =
        llvm::find_if(node.attribute(), [&](const AttributeProto &attribute) {
          return attribute.name() == parameter.name;
        });
    bool isGiven = given != node.attribute().end();
    attributesLeft -= isGiven ? 1 : 0;
    call.add(isGiven ? convertAttribute(b, *given) : nullptr);
  }
  if (!inputs.empty() || attributesLeft != 0)
    throw Unsupported("it has an input or an attribute that the schema in " +
                      callee.library + " lacks");
  return call.build(SmallVector<graph::TensorType>(node.output_size()));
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
