// Parses and upgrades a model, and confines its external data to its folder.

#include "frontend/onnx/ModelFile.h"

#include "dialects/graph/Size.h"
#include "frontend/common/ModelLimits.h"
#include "frontend/onnx/Definitions.h"
#include "frontend/onnx/Payloads.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <onnx/inliner/inliner.h>
#include <onnx/version_converter/convert.h>

#include <filesystem>

namespace fs = std::filesystem;

namespace raddle::frontend {

using graph::BuildError;

/// Earlier opsets broadcast by other rules, which the converter does not keep.
constexpr int kOldestConvertedOpset = 7;

StringRef canonicalDomain(StringRef domain) {
  return domain == "ai.onnx" ? "" : domain;
}

OpsetVersions
opsetVersions(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>
                  &imports) {
  OpsetVersions versions;
  for (const onnx::OperatorSetIdProto &opset : imports)
    versions[canonicalDomain(opset.domain())] =
        std::clamp<int64_t>(opset.version(), 0, INT32_MAX);
  return versions;
}

OnnxModelFile::OnnxModelFile(StringRef path) : path(path) {
  parse();
  indexFunctions();
  int64_t total = 0;
  countNodes(model.graph().node(), 0, total);
  convertOpset();
}

void OnnxModelFile::indexFunctions() {
  functions.clear();
  for (const onnx::FunctionProto &function : model.functions())
    functions[{canonicalDomain(function.domain()), function.name(),
               function.overload()}] = &function;
}

const onnx::FunctionProto *
OnnxModelFile::findFunction(const onnx::NodeProto &node) const {
  auto found = functions.find(
      {canonicalDomain(node.domain()), node.op_type(), node.overload()});
  return found == functions.end() ? nullptr : found->second;
}

/// A few functions that each call the next twice stand for billions of nodes.
void OnnxModelFile::countNodes(
    const google::protobuf::RepeatedPtrField<onnx::NodeProto> &nodes, int depth,
    int64_t &total) const {
  ModelLimits::checkOperations(total += nodes.size());
  for (const onnx::NodeProto &node : nodes) {
    for (const onnx::AttributeProto &attribute : node.attribute())
      countNodes(attribute.g().node(), depth + 1, total);
    const onnx::FunctionProto *callee = findFunction(node);
    if (callee && depth >= kMaxCallDepth)
      throw BuildError(
          node.domain() + "." + node.op_type() +
          ": the function calls itself, or is nested past the limit of " +
          Twine(kMaxCallDepth));
    if (callee)
      countNodes(callee->node(), depth + 1, total);
  }
}

void OnnxModelFile::parse() {
  auto buffer = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!buffer)
    throw BuildError("cannot read '" + path +
                     "': " + buffer.getError().message());
  std::optional<std::string> stripped =
      stripPayloads((*buffer)->getBuffer(), fs::path(path).filename().string());
  if (!stripped || !model.ParseFromString(*stripped) || !model.has_graph() ||
      model.opset_import().empty())
    throw BuildError(
        "'" + path +
        "' is truncated, or is not an ONNX model; copy it again, or "
        "export the model with torch.onnx.export or torch.export.save");
}

/// The converter takes a graph on trust. `defined` holds the outer names.
static void checkForConverter(const onnx::GraphProto &graph, int opset,
                              llvm::StringSet<> defined) {
  auto read = [&](const std::string &name) {
    if (!defined.contains(name))
      throw BuildError("'" + name + "' is read before anything defines it");
  };
  for (const onnx::ValueInfoProto &input : graph.input())
    defined.insert(input.name());
  for (const onnx::TensorProto &tensor : graph.initializer())
    defined.insert(tensor.name());
  for (const onnx::NodeProto &node : graph.node()) {
    if (canonicalDomain(node.domain()).empty())
      if (auto definition = OnnxDefinition::find(node.op_type(), opset))
        definition->check(node);
    for (const std::string &name : node.input())
      if (!name.empty())
        read(name);
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      if (attribute.has_g())
        checkForConverter(attribute.g(), opset, defined);
      for (const onnx::GraphProto &body : attribute.graphs())
        checkForConverter(body, opset, defined);
    }
    for (const std::string &name : node.output())
      if (!name.empty())
        defined.insert(name);
  }
  for (const onnx::ValueInfoProto &output : graph.output())
    read(output.name());
}

void OnnxModelFile::convertOpset() {
  OpsetVersions versions = opsetVersions(model.opset_import());
  if (!versions.contains(""))
    return;
  int opset = writtenOpset = versions[""];
  int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance()
                   .Map()
                   .at("")
                   .second;
  if (opset < kOldestConvertedOpset || opset > newest)
    throw BuildError(llvm::formatv("'{0}' uses opset {1}; export the model "
                                   "with an opset_version from {2} to {3}",
                                   path, opset, kOldestConvertedOpset, newest));
  if (opset >= kOldestOpset)
    return;
  try {
    // In older files, it expects every initializer to be an input too.
    model.set_ir_version(
        std::max<int64_t>(model.ir_version(), onnx::IR_VERSION_2019_1_22));
    // The converter does not look inside functions.
    if (!model.functions().empty())
      onnx::inliner::InlineLocalFunctions(model);
    checkForConverter(model.graph(), opset, {});
    model = onnx::version_conversion::ConvertVersion(model, kOldestOpset);
    indexFunctions();
  } catch (const std::exception &error) {
    throw BuildError(llvm::formatv(
        "'{0}' uses opset {1}, and cannot be converted to opset {2} ({3}); "
        "export the model with a newer opset_version",
        path, opset, kOldestOpset, StringRef(error.what()).trim()));
  }
}

static bool isInside(const fs::path &file, const fs::path &folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

const std::string &OnnxModelFile::locate(StringRef location) {
  std::string &found = located[location];
  if (!found.empty())
    return found;

  auto outside = [&] {
    return BuildError("the external data '" + location +
                      "' is outside the model's folder; move it beside the "
                      "model, and refer to it by a relative path");
  };
  fs::path relative(location.str());
  if (relative.is_absolute() || llvm::is_contained(relative, ".."))
    throw outside();

  fs::path folder = fs::canonical(fs::absolute(path).parent_path());
  std::error_code error;
  fs::path file = fs::canonical(folder / relative, error);
  if (error || !fs::is_regular_file(file, error))
    throw BuildError(llvm::formatv(
        "cannot read the external data '{0}' in '{1}': {2}; copy that file "
        "together with the model",
        location, folder.string(),
        error ? error.message() : "it is not a file"));
  // A download cache links the model and its data into one folder of blobs.
  bool isBesideRealModel =
      file.parent_path() == fs::canonical(path).parent_path();
  if (!isInside(file, folder) && !isBesideRealModel)
    throw outside();
  return found = file.string();
}

} // namespace raddle::frontend
