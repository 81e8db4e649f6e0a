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
  const TensorRecord &record = scope.graph.tensor(value.text);
  Type type = elementTypeFor(record.dtype, b.getContext());
  if (!type)
    throw BuildError(
        "the input '" + port.name + "' has the unsupported element type " +
        dtypeName(record.dtype) + "; export the model for another type");
  Value input = b.addInput(port.name, shapes.evaluate(record.sizes), type);
  scope.define(value.text, Tensor(input, "the input '" + port.name + "'"));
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
      scope.defineLazily(value.text, [&, &port = port] {
        return Tensor(importWeight(b, archive, program, port),
                      "the " + port.role + " '" + port.name + "'");
      });
    }
  }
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
      if (value.kind == Argument::Tensor) {
        b.addOutput(port.name, scope.read(value));
        continue;
      }
      // A Python number has the type that `torch.as_tensor` would give it.
      Scalar number = scope.scalar(value);
      const Type types[] = {b.getI1Type(), b.getI64Type(), b.getF32Type()};
      b.addOutput(port.name, toTensor(b, number, types[number.index()]));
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
