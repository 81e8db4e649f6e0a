// The functions into which a rank's program is cut, and the stages that run
// them.

#include "passes/stage/Stages.h"

#include "dialects/dist/Mesh.h"

namespace raddle::stage {

static int64_t extentOf(ModuleOp module, StringRef axis) {
  dist::MeshAttr mesh = dist::getMesh(module);
  return mesh ? std::max<int64_t>(mesh.getExtent(axis), 1) : 1;
}

int64_t stageCount(ModuleOp module) {
  return extentOf(module, dist::kPipelineAxis);
}
int64_t microbatchCount(ModuleOp module) {
  return extentOf(module, dist::kMicrobatchAxis);
}

static std::string nameOf(Part part, int64_t number) {
  constexpr StringLiteral kNames[] = {"prepare", "chunk", "collect", "update",
                                      "total"};
  return (kNames[static_cast<size_t>(part)] + "_" + Twine(number)).str();
}

func::FuncOp addRoutine(ModuleOp module, Part part, int64_t number) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  auto b = OpBuilder::atBlockEnd(module.getBody());
  auto routine =
      func::FuncOp::create(b, main.getLoc(), nameOf(part, number),
                           b.getFunctionType(main.getArgumentTypes(), {}));
  routine.addEntryBlock();
  return routine;
}

func::FuncOp findRoutine(ModuleOp module, Part part, int64_t number) {
  return module.lookupSymbol<func::FuncOp>(nameOf(part, number));
}

SmallVector<func::FuncOp> chunksOf(ModuleOp module) {
  SmallVector<func::FuncOp> chunks;
  while (func::FuncOp chunk =
             findRoutine(module, Part::Chunk, std::ssize(chunks)))
    chunks.push_back(chunk);
  return chunks;
}

int64_t numberOf(func::FuncOp routine) {
  int64_t number = 0;
  routine.getName().rsplit('_').second.getAsInteger(10, number);
  return number;
}

void finishRoutine(func::FuncOp routine, ValueRange outputs) {
  auto b = OpBuilder::atBlockEnd(&routine.front());
  func::ReturnOp::create(b, routine.getLoc(), outputs);
  routine.setType(
      b.getFunctionType(routine.getArgumentTypes(), outputs.getTypes()));
}

bool isState(plan::VariableOp variable) {
  using enum plan::VariableKind;
  return llvm::is_contained({Tensor, FirstMoment, SecondMoment},
                            variable.getKind());
}

} // namespace raddle::stage
