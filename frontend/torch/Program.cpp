// Reads PyTorch's export schema from JSON.

#include "frontend/torch/Program.h"

#include "dialects/graph/Size.h"
#include "runtime/format/JsonLimits.h"

#include "llvm/Support/Path.h"

#include <nlohmann/json.hpp>

namespace raddle::frontend::pt2 {
using namespace graph;

using Json = nlohmann::json;

constexpr int64_t kSchemaMajorVersion = 8;
/// Keeps a damaged file from exhausting the stack.
constexpr int kMaxNesting = 64;

static BuildError malformed(const Twine &detail) {
  return BuildError("the program in the archive is malformed (" + detail +
                    "); export the model again");
}

static void checkNesting(int depth) {
  if (depth > kMaxNesting)
    throw malformed("it nests past the limit of " + Twine(kMaxNesting));
}

/// Text that is no JSON throws, or else gives a discarded value.
static Json parse(const std::string &text, bool throws = true) {
  if (Status depth = format::checkJsonDepth("its JSON", text); !depth.ok())
    throw malformed(depth.error().message());
  return Json::parse(text, nullptr, throws);
}

static const std::string &textOf(const Json &json) {
  return json.get_ref<const std::string &>();
}

/// The library would convert a float or a larger number with no error.
static int64_t integerOf(const Json &json) {
  if (json.is_number_float() ||
      (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX))
    throw malformed(json.dump() + " is not a 64-bit integer");
  return json.get<int64_t>();
}

/// A member that may be absent, as null if it is.
static const Json &optional(const Json &object, const char *key) {
  static const Json null;
  auto found = object.find(key);
  return found == object.end() ? null : *found;
}

/// A union is an object with one key.
static std::pair<StringRef, const Json &> unpack(const Json &json) {
  if (!json.is_object() || json.size() != 1)
    throw malformed("a union does not have one member");
  auto member = json.begin();
  return {member.key(), member.value()};
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Type elementTypeFor(int64_t dtype, MLIRContext *context) {
  mlir::Builder b(context);
  const Type types[] = {{},
                        b.getIntegerType(8, false),
                        b.getI8Type(),
                        b.getI16Type(),
                        b.getI32Type(),
                        b.getI64Type(),
                        b.getF16Type(),
                        b.getF32Type(),
                        b.getF64Type(),
                        {},
                        {},
                        {},
                        b.getI1Type(),
                        b.getBF16Type()};
  return dtype >= 0 && dtype < std::ssize(types) ? types[dtype] : Type();
}

bool isComplexType(int64_t dtype) { return dtype >= 9 && dtype <= 11; }

TensorRecord partOf(TensorRecord tensor, int part) {
  tensor.dtype -= 3;
  for (SizeRecord &stride : tensor.strides)
    stride.example *= 2;
  tensor.storageOffset.example = 2 * tensor.storageOffset.example + part;
  return tensor;
}

std::string partName(StringRef name, int part) {
  return (name + (part == 0 ? ".real" : ".imag")).str();
}

std::string dtypeName(int64_t dtype) {
  if (isComplexType(dtype))
    return "complex" + std::to_string(32 << (dtype - 9));
  if (dtype >= 29 && dtype <= 33)
    return "float8";
  if (dtype == 28 || dtype == 34 || dtype == 35)
    return "a wide unsigned integer";
  return "number " + std::to_string(dtype);
}

static SizeRecord readSize(const Json &json) {
  auto [kind, value] = unpack(json);
  if (kind == "as_int")
    return {"", integerOf(value)};
  const Json &hint = optional(optional(value, "hint"), "as_int");
  return {textOf(value.at("expr_str")), hint.is_null() ? 1 : integerOf(hint)};
}

static TensorRecord readTensor(const Json &json) {
  TensorRecord tensor;
  tensor.dtype = integerOf(json.at("dtype"));
  for (const Json &size : json.at("sizes"))
    tensor.sizes.push_back(readSize(size));
  for (const Json &stride : json.at("strides"))
    tensor.strides.push_back(readSize(stride));
  if (tensor.sizes.size() != tensor.strides.size())
    throw malformed("a tensor does not have one stride for each dimension");
  tensor.storageOffset = readSize(json.at("storage_offset"));
  tensor.device = textOf(json.at("device").at("type"));
  tensor.requiresGradient = optional(json, "requires_grad") == true;
  return tensor;
}

const TensorRecord &GraphRecord::tensor(StringRef name) const {
  auto found = tensors.find(name);
  if (found == tensors.end())
    throw malformed("the tensor '" + name + "' is not described");
  return found->second;
}

bool GraphRecord::isComplex(const Argument &argument) const {
  auto found = tensors.find(argument.text);
  return argument.kind == Argument::Tensor && found != tensors.end() &&
         isComplexType(found->second.dtype);
}

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

static GraphRecord readGraph(const Json &json, int depth);

static Argument readArgument(StringRef kind, const Json &value, int depth) {
  checkNesting(depth);
  if (kind == "as_none")
    return {};
  if (kind == "as_bool")
    return {.kind = Argument::Bool, .integer = value.get<bool>()};
  if (kind == "as_int" || kind == "as_scalar_type")
    return {.kind = Argument::Int, .integer = integerOf(value)};
  if (kind == "as_float") // Infinities and NaN are strings.
    return {.kind = Argument::Float,
            .number = value.is_string()
                          ? std::strtod(textOf(value).c_str(), nullptr)
                          : value.get<double>()};
  if (kind == "as_complex")
    return {.kind = Argument::Complex,
            .items = {readArgument("as_float", value.at("real"), depth),
                      readArgument("as_float", value.at("imag"), depth)}};
  if (kind == "as_string" || kind == "as_operator")
    return {.kind = Argument::Text, .text = textOf(value)};
  if (kind == "as_tensor")
    return {.kind = Argument::Tensor, .text = textOf(value.at("name"))};
  if (kind == "as_name")
    return {.kind = Argument::Symbol, .text = textOf(value)};
  if (kind == "as_graph")
    return {.kind = Argument::Graph,
            .graph = std::make_shared<GraphRecord>(
                readGraph(value.at("graph"), depth + 1))};
  if (value.is_array() && kind.consume_back("s")) {
    Argument list{.kind = Argument::List};
    for (const Json &item : value)
      list.items.push_back(readArgument(kind, item, depth + 1));
    return list;
  }
  if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") {
    auto [innerKind, inner] = unpack(value);
    return readArgument(innerKind, inner, depth + 1);
  }
  return {.kind = Argument::Opaque};
}

static Argument readArgument(const Json &json, int depth) {
  auto [kind, value] = unpack(json);
  return readArgument(kind, value, depth);
}

static NodeRecord readNode(const Json &json, int depth) {
  NodeRecord node;
  StringRef target = textOf(json.at("target"));
  target.consume_front("torch.ops.");
  target.consume_back(".default");
  node.target = target;
  for (const Json &input : json.at("inputs"))
    node.inputs.emplace_back(textOf(input.at("name")),
                             readArgument(input.at("arg"), depth));
  for (const Json &output : json.at("outputs")) {
    Argument argument = readArgument(output, depth);
    if (argument.kind == Argument::List)
      llvm::append_range(node.outputs, argument.items);
    else
      node.outputs.push_back(std::move(argument));
  }
  const Json &name = optional(json, "name");
  node.name = name.is_string()       ? textOf(name)
              : node.outputs.empty() ? node.target
                                     : node.outputs.front().text;
  if (const Json &trace = optional(optional(json, "metadata"), "stack_trace");
      trace.is_string())
    node.source = readTraceback(textOf(trace));
  // Each module is "key,path,class;", from the outermost in.
  if (const Json &stack =
          optional(optional(json, "metadata"), "nn_module_stack");
      stack.is_string())
    node.module = StringRef(textOf(stack))
                      .rsplit(';')
                      .second.split(',')
                      .second.split(',')
                      .first;
  // The function that was called is "node;class.name".
  if (const Json &call = optional(optional(json, "metadata"), "torch_fn");
      call.is_string() && target.starts_with("aten."))
    node.stopsGradient =
        llvm::is_contained({"detach", "detach_", "wrap_with_set_grad_enabled"},
                           StringRef(textOf(call)).rsplit('.').second);
  return node;
}

static GraphRecord readGraph(const Json &json, int depth) {
  GraphRecord graph;
  for (const Json &input : json.at("inputs"))
    graph.inputs.push_back(readArgument(input, depth));
  for (const Json &output : json.at("outputs"))
    graph.outputs.push_back(readArgument(output, depth));
  for (const Json &node : json.at("nodes"))
    graph.nodes.push_back(readNode(node, depth));
  for (const auto &[name, tensor] : json.at("tensor_values").items()) {
    TensorRecord record = graph.tensors[name] = readTensor(tensor);
    for (int part = 0; part < 2 && isComplexType(record.dtype); ++part)
      graph.tensors[partName(name, part)] = partOf(record, part);
  }
  for (const auto &[name, size] : optional(json, "sym_int_values").items())
    graph.integers[name] = readSize(size);
  return graph;
}

//===----------------------------------------------------------------------===//
// The signature
//===----------------------------------------------------------------------===//

namespace {
/// Names the leaves of a nest of Python containers by their paths, as in
/// "past_0_key".
struct LeafNamer {
  /// The keys of a container's items, or nothing if it is a sequence.
  Json keysOf(const Json &tree) const {
    const Json &context = tree.at("context");
    if (!context.is_string())
      return {};
    if (auto fields = namedTuples.find(textOf(context));
        fields != namedTuples.end())
      return Json(fields->at("field_names").get<std::vector<std::string>>());
    Json keys = parse(textOf(context), /*throws=*/false);
    // A data class lists the fields that it has, and then those that are None.
    if (keys.is_array() && !keys.empty() && keys[0].is_array())
      return std::move(keys[0]);
    return keys;
  }

  void addLeaves(const Json &tree, const std::string &path, int depth = 0) {
    checkNesting(depth);
    if (tree.at("type").is_null())
      return names.push_back(path.empty() ? "output" : path);
    const Json &children = tree.at("children_spec");
    Json keys = keysOf(tree);
    bool hasKeys = keys.is_array() && keys.size() == children.size();
    for (size_t i = 0; i < children.size(); ++i) {
      bool isNamed = hasKeys && keys[i].is_string();
      std::string key = isNamed                          ? textOf(keys[i])
                        : hasKeys && keys[i].is_number() ? keys[i].dump()
                                                         : std::to_string(i);
      std::string prefix = !path.empty() ? path + "_"
                           : isNamed     ? ""
                                         : "output_";
      addLeaves(children.at(i), prefix + key, depth + 1);
    }
  }

  const Json &namedTuples;
  std::vector<std::string> names;
};
} // namespace

/// The ports of `specs`. The user's own take `userNames`, if there is one for
/// each.
static std::vector<Port> readPorts(const Json &specs, ArrayRef<Argument> values,
                                   ArrayRef<std::string> userNames) {
  if (specs.size() != values.size())
    throw malformed("the signature does not match the graph");
  std::vector<Port> ports;
  SmallVector<size_t> userPorts;
  for (const Json &spec : specs) {
    auto [role, details] = unpack(spec);
    Port port{role.str(), values[ports.size()].text};
    for (const char *key : {"parameter_name", "buffer_name",
                            "tensor_constant_name", "user_input_name"})
      if (details.contains(key))
        port.name = textOf(details.at(key));
    port.isState =
        role == "parameter" ||
        (role == "buffer" && optional(details, "persistent") != false);
    if (role == "user_input" || role == "constant_input" ||
        role == "user_output")
      userPorts.push_back(ports.size());
    ports.push_back(std::move(port));
  }
  if (userPorts.size() == userNames.size())
    for (auto [index, name] : llvm::zip(userPorts, userNames))
      ports[index].name = name;
  return ports;
}

static void readSignature(const Json &module, Program &program) {
  const Json &call = module.at("module_call_graph").at(0).at("signature");
  const Json &namedTuples = optional(module, "treespec_namedtuple_fields");
  LeafNamer inputs{namedTuples}, outputs{namedTuples};
  outputs.addLeaves(parse(textOf(call.at("out_spec"))).at(1), "");

  // The arguments are a tuple of the positional ones and a dict of the others.
  Json spec = parse(textOf(call.at("in_spec")));
  const Json &arguments = spec.at(1).at("children_spec");
  const Json &positional = arguments.at(0).at("children_spec");
  const Json &names = optional(call, "forward_arg_names");
  for (size_t i = 0; i < std::min(positional.size(), names.size()); ++i)
    inputs.addLeaves(positional.at(i), textOf(names.at(i)));
  inputs.addLeaves(arguments.at(1), "");

  const Json &signature = module.at("signature");
  program.inputs = readPorts(signature.at("input_specs"), program.graph.inputs,
                             inputs.names);
  program.outputs = readPorts(signature.at("output_specs"),
                              program.graph.outputs, outputs.names);
}

//===----------------------------------------------------------------------===//
// The archive
//===----------------------------------------------------------------------===//

static void readConstraints(const Json &json, Program &program) {
  for (const auto &[expression, range] : json.at("range_constraints").items()) {
    auto bound = [&](const char *key) -> std::optional<int64_t> {
      const Json &value = optional(range, key);
      return value.is_null() ? std::nullopt : std::optional(integerOf(value));
    };
    program.ranges.push_back({expression, bound("min_val"), bound("max_val")});
  }
  for (const Json &guard : optional(json, "guards_code"))
    program.guards.push_back(textOf(guard));
}

/// `kind` is "weights" or "constants".
static void readStoredTensors(const Archive &archive, const std::string &model,
                              const std::string &kind, Program &program) {
  std::string folder = "data/" + kind + "/";
  std::string index = folder + model + "_" + kind + "_config.json";
  if (!archive.list(folder + model + ".pt").empty())
    throw BuildError("its " + kind +
                     " are pickled, as an old PyTorch saves them; export "
                     "the model again with PyTorch 2.9 or newer");
  Json json = parse(archive.read(index));
  for (const auto &[name, config] : json.at("config").items()) {
    StoredTensor &tensor = program.stored[name];
    tensor.entry = folder + textOf(config.at("path_name"));
    tensor.isPickled = config.at("use_pickle").get<bool>();
    if (!tensor.isPickled)
      tensor.layout = readTensor(config.at("tensor_meta"));
  }
}

Program readProgram(const Archive &archive) try {
  SmallVector<std::string> models = archive.list("models/");
  llvm::erase_if(models,
                 [](StringRef entry) { return !entry.ends_with(".json"); });
  if (models.size() != 1)
    throw BuildError(
        "it holds " + Twine(models.size()) +
        " exported programs; save one alone with torch.export.save");
  Json json = parse(archive.read(models.front()));
  int64_t version = integerOf(json.at("schema_version").at("major"));
  if (version != kSchemaMajorVersion)
    throw BuildError("it uses version " + Twine(version) +
                     " of PyTorch's export schema, and Raddle reads version " +
                     Twine(kSchemaMajorVersion) +
                     "; export it with PyTorch 2.13, or to ONNX");

  Program program;
  const Json &module = json.at("graph_module");
  program.graph = readGraph(module.at("graph"), 0);
  readSignature(module, program);
  readConstraints(json, program);
  std::string model = llvm::sys::path::stem(models.front()).str();
  readStoredTensors(archive, model, "weights", program);
  readStoredTensors(archive, model, "constants", program);
  return program;
} catch (const Json::exception &error) {
  throw malformed(StringRef(error.what()).split("] ").second.take_front(200));
}

} // namespace raddle::frontend::pt2
