// Connects an exported program's inputs, weights and outputs to its graph.

#include "frontend/torch/Importer.h"

#include "dialects/graph/TiedNames.h"
#include "frontend/torch/GraphImporter.h"
#include "frontend/torch/State.h"
#include "frontend/torch/Ties.h"
#include "frontend/torch/Weights.h"

namespace raddle::frontend {
using namespace pt2;
using graph::BuildError;

static void defineUserInput(ModelBuilder &b, InputShapes &shapes,
                            const Port &port, const Argument &value,
                            Scope &scope) {
  if (value.kind == Argument::Symbol)
    throw BuildError(
        "the input '" + port.name +
        "' is a dynamic Python number, and a "
        "plan takes only tensors; pass it as a tensor, or keep it constant");
  if (value.kind != Argument::Tensor)
    return;
  // A complex input has its two parts along a last dimension.
  bool isComplex = scope.graph.isComplex(value);
  const TensorRecord &record =
      scope.graph.tensor(isComplex ? partName(value.text, 0) : value.text);
  Type type = elementTypeFor(record.dtype, b.getContext());
  if (!type)
    throw BuildError(
        "the input '" + port.name + "' has the unsupported element type " +
        dtypeName(record.dtype) + "; export the model for another type");
  Shape shape = shapes.evaluate(record.sizes);
  if (isComplex)
    shape.push_back(b.size(2));
  Value input = b.addInput(port.name, shape, type);
  std::string state = "the input '" + port.name + "'";
  if (!isComplex)
    return scope.define(value.text, Tensor(input, state));
  Complex parts = splitPairs(b, input);
  scope.define(partName(value.text, 0), Tensor(parts.real, state));
  scope.define(partName(value.text, 1), Tensor(parts.imaginary, state));
}

static void defineInputs(ModelBuilder &b, const Archive &archive,
                         const Program &program, InputShapes &shapes,
                         Scope &scope) {
  for (auto [port, value] :
       llvm::zip_equal(program.inputs, program.graph.inputs)) {
    if (port.role == "user_input") {
      defineUserInput(b, shapes, port, value, scope);
    } else if (value.kind == Argument::Tensor && port.role != "token") {
      // A weight that is never used is never looked at.
      auto define = [&, &port = port](StringRef name, std::optional<int> part) {
        scope.defineLazily(name, [&b, &archive, &program, &port, part] {
          return Tensor(importWeight(b, archive, program, port, part),
                        "the " + port.role + " '" + port.name + "'");
        });
      };
      if (!scope.graph.isComplex(value))
        define(value.text, std::nullopt);
      else
        for (int part : {0, 1})
          define(partName(value.text, part), part);
    }
  }
}

static Value readOutput(ModelBuilder &b, const Argument &value, Scope &scope) {
  auto part = [&](int which) {
    return scope.read(
        {.kind = Argument::Tensor, .text = partName(value.text, which)});
  };
  if (scope.graph.isComplex(value))
    return joinPairs(b, {part(0), part(1)});
  return value.kind == Argument::Tensor ? scope.read(value)
                                        : toTensor(b, scope.scalar(value));
}

static void addOutputs(ModelBuilder &b, const Program &program, Scope &scope,
                       ProgramState &state) {
  SmallVector<std::pair<Tensor *, Value>> writes;
  for (auto [port, value] :
       llvm::zip_equal(program.outputs, program.graph.outputs)) {
    if (StringRef kind = port.role; kind.consume_back("_mutation")) {
      Tensor *buffer = kind == "buffer" ? state.findBuffer(port.name) : nullptr;
      if (!buffer)
        throw BuildError(describeStateUpdate(
            b, "the " + (kind == "user_input" ? "input" : kind) + " '" +
                   port.name + "'"));
      writes.emplace_back(buffer, scope.read(value));
      continue;
    }
    if (port.role == "token" || value.kind == Argument::None)
      continue;
    try {
      b.addOutput(port.name, readOutput(b, value, scope));
    } catch (const Unsupported &error) {
      throw BuildError("the output '" + port.name +
                       "' is unsupported because " + error.what() +
                       "; leave it out of the export");
    }
  }
  // One output may be another buffer's old value, so all are read first.
  for (auto [buffer, value] : writes)
    buffer->write(b, value);
  state.recordUpdates();
}

OwningOpRef<ModuleOp> importPt2(StringRef path, MLIRContext *context,
                                const ImportOptions &options) try {
  Archive archive(path);
  Program program = readProgram(archive);
  ModelBuilder b(context, options);
  InputShapes shapes(b, program);
  Scope scope(b, program.graph);
  defineInputs(b, archive, program, shapes, scope);
  ProgramState state(b, archive, program, scope);
  shapes.requireConstraints();

  GraphImporter importer(b, shapes);
  importer.importNodes(scope);
  if (failed(importer.report()))
    return nullptr;
  addOutputs(b, program, scope, state);
  OwningOpRef<ModuleOp> module = b.finish();
  if (!module || options.trains)
    return module;
  if (DictionaryAttr ties = findTies(program, context); !ties.empty())
    (*module)->setAttr(graph::kTiedNamesAttr, ties);
  return module;
} catch (const BuildError &error) {
  emitError(UnknownLoc::get(context))
      << "cannot import '" << path << "': " << error.what();
  return nullptr;
}

} // namespace raddle::frontend
