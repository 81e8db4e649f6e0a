// Warns where an exported graph will not train as its source model would.

#include "frontend/onnx/ModelFile.h"
#include "frontend/onnx/State.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>

namespace raddle::frontend {
using namespace graph;
using Findings = SmallVector<std::string>;

namespace {
/// The bytes of a tensor that trains.
struct Contents {
  const StateTensor &tensor;
  SmallVector<int64_t> shape;
  std::unique_ptr<llvm::MemoryBuffer> bytes;

  StringRef name() const { return tensor.names.front(); }
  StringRef at(int64_t index) const {
    int64_t width = tensor.type.getElementBytes();
    return bytes->getBuffer().substr(index * width, width);
  }
  bool isUniform() const {
    StringRef all = bytes->getBuffer();
    return all.drop_front(at(0).size()) == all.drop_back(at(0).size());
  }
  bool isTransposeOf(const Contents &other) const {
    if (shape.size() != 2 || other.shape != SmallVector{shape[1], shape[0]})
      return false;
    for (int64_t row : llvm::seq(shape[0]))
      for (int64_t column : llvm::seq(shape[1]))
        if (at(row * shape[1] + column) != other.at(column * shape[0] + row))
          return false;
    return true;
  }
};
} // namespace

static std::vector<Contents> mapTrainedTensors(ModelState &state) {
  std::vector<Contents> all;
  for (const ModelState::Entry &entry : state.entries()) {
    if (entry.role != ModelState::Role::Trains || entry.tensor.file.empty())
      continue;
    const StateTensor &tensor = entry.tensor;
    auto bytes = llvm::MemoryBuffer::getFileSlice(
        tensor.file.getValue(),
        tensor.type.getNumElements().getValue() * tensor.type.getElementBytes(),
        tensor.offsetBytes);
    if (!bytes)
      throw BuildError("cannot read '" + tensor.file.getValue() +
                       "': " + bytes.getError().message());
    all.push_back({tensor, *tensor.type.getStaticShape(), std::move(*bytes)});
  }
  return all;
}

static std::string quote(StringRef name) { return ("'" + name + "'").str(); }

static Findings findSplitTies(ArrayRef<Contents> tensors) {
  Findings found;
  // A transpose keeps the first element.
  std::map<StringRef, SmallVector<const Contents *>> byFirstElement;
  for (const Contents &tensor : tensors) {
    if (tensor.shape.size() < 2 || tensor.isUniform())
      continue;
    SmallVector<const Contents *> &alike = byFirstElement[tensor.at(0)];
    for (const Contents *other : alike)
      if (other->bytes->getBuffer() == tensor.bytes->getBuffer() ||
          tensor.isTransposeOf(*other)) {
        found.push_back(quote(other->name()) + " and " + quote(tensor.name()));
        break;
      }
    alike.push_back(&tensor);
  }
  return found;
}

/// One exporter keeps the other names as `Identity` nodes. The other leaves
/// only a tensor with a default value that many nodes read.
static Findings findMerges(ArrayRef<Contents> tensors,
                           const onnx::GraphProto &graph) {
  llvm::StringMap<int> readers;
  for (const onnx::NodeProto &node : graph.node())
    for (StringRef input : node.input())
      ++readers[input];
  Findings found;
  for (const Contents &tensor : tensors)
    if (tensor.tensor.names.size() > 1 ||
        (readers.lookup(tensor.name()) > 1 && tensor.isUniform()))
      found.push_back(quote(tensor.name()));
  return found;
}

static Findings findInventedNames(ArrayRef<Contents> tensors) {
  Findings found;
  for (const Contents &tensor : tensors)
    if (StringRef name = tensor.name();
        name.starts_with("onnx::") || name.rtrim("0123456789") == "val_")
      found.push_back(quote(name));
  return found;
}

/// The exporters name the bias that they make for such a convolution.
static Findings findFoldedNorms(const onnx::GraphProto &graph) {
  Findings found;
  for (const onnx::NodeProto &node : graph.node())
    if (node.op_type() == "Conv" && node.input_size() == 3 &&
        (node.input(2).starts_with("onnx::Conv") ||
         node.input(2) == node.input(1) + "_bias"))
      found.push_back(quote(node.input(1)));
  return found;
}

void warnOfExporterChanges(ModelState &state, const onnx::GraphProto &graph) {
  std::vector<Contents> tensors = mapTrainedTensors(state);
  if (tensors.empty())
    return;
  auto warn = [&](const Findings &found, StringRef what, StringRef remedy) {
    constexpr size_t kMaxNamed = 3;
    if (found.empty())
      return;
    std::string names = llvm::join(ArrayRef(found).take_front(kMaxNamed), ", ");
    if (found.size() > kMaxNamed)
      names += llvm::formatv(", and {0} more", found.size() - kMaxNamed);
    emitWarning(UnknownLoc::get(tensors.front().tensor.type.getContext()))
        << what << ": " << names << "; " << remedy;
  };
  constexpr StringLiteral kRemedy = "train a .pt2 export instead";
  warn(findSplitTies(tensors),
       "a tied weight seems to have been split in two, and the copies will "
       "train apart",
       kRemedy);
  warn(findMerges(tensors, graph),
       "weights with equal values seem to have been merged, and will train as "
       "one",
       kRemedy);
  warn(findFoldedNorms(graph),
       "batch norm was folded into convolutions, which will train without it",
       "export the model in training mode, or as a .pt2 file");
  warn(findInventedNames(tensors),
       "the exporter renamed weights, and may have transposed them, so a "
       "checkpoint will not load into the original model",
       kRemedy);
}

} // namespace raddle::frontend
