// Reads a plug-in's schemas and signatures, and builds calls of its operators.

#include "frontend/common/Plugins.h"

#include "dialects/graph/ForeignOps.h"
#include "frontend/common/ModelBuilder.h"
#include "runtime/include/raddle/plugin.h"

#include "llvm/ADT/StringExtras.h"

#include <dlfcn.h>
#include <filesystem>

namespace raddle::frontend {
using namespace graph;

/// The items of a list, up to the bracket that closes it.
static SmallVector<StringRef> splitItems(StringRef text) {
  SmallVector<StringRef> items;
  size_t start = 0, end = 0;
  char quote = 0;
  for (int depth = 0; end < text.size(); ++end) {
    char c = text[end];
    if (quote != 0 || c == '"' || c == '\'')
      quote = quote == 0 ? c : c == quote ? '\0' : quote;
    else if (c == '(' || c == '[')
      ++depth;
    else if ((c == ')' || c == ']') && depth-- == 0)
      break;
    else if (c == ',' && depth == 0)
      items.push_back(text.slice(std::exchange(start, end + 1), end).trim());
  }
  if (StringRef last = text.slice(start, end).trim(); !last.empty())
    items.push_back(last);
  return items;
}

static std::vector<CustomOperator::Parameter> readSchema(StringRef schema) {
  std::vector<CustomOperator::Parameter> parameters;
  for (StringRef item : splitItems(schema.split('(').second)) {
    if (item == "*")
      continue;
    auto [declaration, fallback] = item.split('=');
    auto [type, name] = declaration.trim().rsplit(' ');
    if (name.empty())
      throw BuildError("the parameter '" + item + "' has no name");
    parameters.push_back({name.str(), type.starts_with("Tensor"),
                          type.contains('!'), fallback.trim().str()});
  }
  return parameters;
}

static std::string normalizeTensors(StringRef list) {
  return llvm::join(llvm::map_range(llvm::split(list, ','),
                                    [](StringRef dims) { return dims.trim(); }),
                    ", ");
}

static void readSignature(StringRef signature, CustomOperator &custom) {
  auto clauses = llvm::to_vector(llvm::split(signature, ';'));
  auto [inputs, outputs] = clauses.front().split("->");
  auto isKnown = [](char c) {
    return llvm::isAlpha(c) || StringRef(" ,.()").contains(c);
  };
  if (!clauses.front().contains("->") || !llvm::all_of(inputs, isKnown) ||
      !llvm::all_of(outputs, isKnown))
    throw BuildError("its signature is not like '... k, k n -> ... n'");
  custom.pattern =
      normalizeTensors(inputs) + " -> " + normalizeTensors(outputs);
  for (StringRef clause : llvm::drop_begin(clauses)) {
    auto [kind, letters] = clause.trim().split(' ');
    if (kind != "summed" && kind != "whole")
      throw BuildError("its signature says '" + kind +
                       "', where it may say 'summed' or 'whole'");
    (kind == "summed" ? custom.summed : custom.whole) += letters;
  }
}

static const raddle_plugin &openPlugin(const std::string &path) {
  // It stays open: the compiler ends soon enough.
  void *library =
      dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw BuildError(dlerror());
  auto *describe = reinterpret_cast<decltype(&raddle_describe_plugin)>(
      dlsym(library, "raddle_describe_plugin"));
  const raddle_plugin *plugin = describe ? describe() : nullptr;
  if (!plugin)
    throw BuildError("it is not a plug-in; `raddle migrate` makes one from the "
                     "sources of a PyTorch extension");
  if (plugin->version != RADDLE_PLUGIN_VERSION)
    throw BuildError("it has version " + Twine(plugin->version) +
                     " of the interface, and this Raddle version " +
                     Twine(RADDLE_PLUGIN_VERSION));
  return *plugin;
}

void loadPlugin(const std::string &path, CustomOperators &operators) {
  std::string context = "--plugin " + path;
  try {
    const raddle_plugin &plugin = openPlugin(path);
    for (const raddle_operator &entry :
         ArrayRef(plugin.operators, plugin.operator_count)) {
      context = "--plugin " + path + ": " + entry.name;
      CustomOperator custom{.name = entry.name,
                            .library = path,
                            .gradient = entry.gradient ? entry.gradient : "",
                            .hasCpu = entry.cpu.run != nullptr,
                            .hasCuda = entry.cuda.run != nullptr};
      if (entry.schema)
        custom.parameters = readSchema(entry.schema);
      if (entry.signature)
        readSignature(entry.signature, custom);
      auto [found, isNew] = operators.emplace(entry.name, std::move(custom));
      if (!isNew)
        throw BuildError(found->second.library + " has it too");
    }
  } catch (const BuildError &error) {
    throw BuildError(context + ": " + error.what());
  }
}

static Attribute parseDefault(ModelBuilder &b, StringRef text) {
  if (text == "None")
    return b.getUnitAttr();
  if (text == "True" || text == "False")
    return b.size(text == "True");
  if (int64_t integer = 0; llvm::to_integer(text, integer))
    return b.size(integer);
  if (double real = 0; llvm::to_float(text, real))
    return b.getF64FloatAttr(real);
  if (text.starts_with("\"") || text.starts_with("'"))
    return b.getStringAttr(text.drop_front().drop_back());
  if (!text.consume_front("["))
    throw Unsupported("Raddle cannot read the default '" + text + "'; pass it");
  return b.getArrayAttr(llvm::map_to_vector(
      splitItems(text), [&](StringRef item) { return parseDefault(b, item); }));
}

CustomCall::CustomCall(ModelBuilder &b, const CustomOperator &callee)
    : b(b), callee(callee) {
  bool isForGpu = b.getOptions().isForGpu;
  if (!(isForGpu ? callee.hasCuda : callee.hasCpu))
    throw Unsupported(callee.library + " has no " +
                      (isForGpu ? "CUDA" : "CPU") + " function for it");
}

Attribute CustomCall::tensor(Value value) {
  operands.push_back(value);
  return b.getDenseI64ArrayAttr(std::ssize(operands) - 1);
}

void CustomCall::add(Attribute argument) {
  if (!argument) {
    const CustomOperator::Parameter &parameter =
        (*callee.parameters)[arguments.size()];
    if (parameter.fallback.empty())
      throw Unsupported("it lacks the argument '" + parameter.name +
                        "', which its plug-in needs");
    argument = parseDefault(b, parameter.fallback);
  }
  arguments.push_back(argument);
}

/// The callee's pattern without the tensors that are None. Sizes with one
/// letter are made equal.
std::string CustomCall::patternForGiven(size_t outputs) {
  auto [inputs, results] = StringRef(callee.pattern).split(" -> ");
  auto declared = llvm::to_vector(llvm::split(inputs, ", "));
  SmallVector<StringRef> given;
  size_t tensors = 0;
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    bool isGiven = isa<DenseI64ArrayAttr>(argument);
    if (isGiven && tensors < declared.size())
      given.push_back(declared[tensors]);
    tensors +=
        isGiven || (callee.parameters && (*callee.parameters)[index].isTensor);
  }
  if (tensors != declared.size() || given.size() != operands.size() ||
      results.count(',') + 1 != outputs)
    throw BuildError("its signature, '" + callee.pattern +
                     "', does not list each tensor and each result once");

  std::map<std::string, Size> extents;
  for (auto [dims, operand] : llvm::zip_equal(given, operands)) {
    SmallVector<StringRef> letters;
    llvm::SplitString(dims.ltrim('.'), letters);
    int64_t batch = typeOf(operand).getRank() - std::ssize(letters);
    for (int64_t dim = 0;
         !dims.contains('(') && batch >= 0 && dim < typeOf(operand).getRank();
         ++dim) {
      std::string key =
          dim < batch ? std::to_string(dim) : letters[dim - batch].str();
      Size extent = shapeOf(operand)[dim];
      b.requireEqual(extents.emplace(key, extent).first->second, extent);
    }
  }
  return llvm::join(given, ", ") + " -> " + results.str();
}

SmallVector<Value> CustomCall::build(ArrayRef<graph::TensorType> results) {
  SmallVector<Type> types(results);
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    if (!callee.parameters || !(*callee.parameters)[index].isWritten ||
        isa<UnitAttr>(argument))
      continue;
    auto place = dyn_cast<DenseI64ArrayAttr>(argument);
    if (!place)
      throw Unsupported("it writes to a list of tensors");
    argument = b.getDenseI64ArrayAttr({place[0], std::ssize(types)});
    types.push_back(operands[place[0]].getType());
  }
  bool writes = types.size() != results.size();
  std::string pattern =
      callee.pattern.empty() ? "" : patternForGiven(types.size());
  for (auto [index, type] : llvm::enumerate(types)) {
    if (pattern.empty() && !type)
      throw Unsupported("nothing says what shape its results have; give it a "
                        "signature in its plug-in");
    if (pattern.empty())
      continue;
    std::optional<Signature> signature =
        matchOutput(pattern, index, ValueRange(operands).getTypes(),
                    callee.summed, callee.whole);
    if (!signature)
      throw BuildError("its tensors do not fit its signature, '" + pattern +
                       "'");
    type = graph::TensorType::get(
        signature->shapeOf(signature->result, b.getContext()),
        cast<graph::TensorType>(type ? type : operands[0].getType())
            .getElementType());
  }

  StringAttr gradient;
  if (!callee.gradient.empty() && !writes)
    gradient = b.getStringAttr(callee.gradient);
  SmallVector<Value> values;
  for (auto [index, type] : llvm::enumerate(types))
    values.push_back(CustomOp::create(b, type, callee.name, operands,
                                      b.getArrayAttr(arguments),
                                      b.getTypeArrayAttr(types), index, pattern,
                                      callee.summed, callee.whole, gradient));
  return values;
}

} // namespace raddle::frontend
