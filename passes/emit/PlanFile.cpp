// Puts a plan's manifest, code and weights together.

#include "passes/emit/PlanFile.h"

#include "passes/emit/Code.h"
#include "passes/emit/Interface.h"
#include "passes/emit/Program.h"
#include "passes/emit/Weights.h"

#include <future>

namespace raddle::emit {

static Status write(ModuleOp program, ArrayRef<Target> targets,
                    const std::string &weightsPath, const std::string &path,
                    Progress progress) {
  auto main = program.lookupSymbol<func::FuncOp>("main");
  auto code = program.lookupSymbol<ModuleOp>(kCodeModuleName);
  auto symbolsAttr = program->getAttrOfType<ArrayAttr>(kSymbolsAttr);
  if (!main || !code || !symbolsAttr)
    return Error(Code::Internal, "the program has no generated code");
  auto symbols = llvm::to_vector(symbolsAttr.getAsRange<Size>());

  format::Manifest manifest;
  manifest.set_producer("raddle " RADDLE_VERSION);
  SizeTable sizes(manifest, symbols);
  RADDLE_TRY(describeInterface(main, symbols, sizes, manifest));
  RADDLE_TRY(describePrograms(program, sizes, manifest));
  RADDLE_ASSIGN(Ingredients ingredients,
                describeWeights(program, weightsPath, manifest));

  RADDLE_ASSIGN(format::PlanWriter writer, format::PlanWriter::create(path));
  // The two slow parts run side by side; only this thread touches the IR.
  std::future<Status> weightsWritten = std::async([&]() -> Status {
    for (auto [i, weight] : llvm::enumerate(*manifest.mutable_weights())) {
      if (Status status = appendWeight(ingredients, writer, weight);
          !status.ok())
        return status.error().within("storing '", weight.name(), "'");
      progress(i + 1, manifest.weights_size());
    }
    return {};
  });
  std::vector<Result<CompiledCode>> builds;
  for (const Target &target : targets)
    builds.push_back(compileCode(code, target));
  RADDLE_TRY(weightsWritten.get());
  for (const Result<CompiledCode> &compiled : builds) {
    if (!compiled.ok())
      return compiled.error();
    RADDLE_TRY(appendCode(*compiled, writer, manifest));
  }
  return writer.finish(std::move(manifest));
}

LogicalResult writePlan(ModuleOp program, ArrayRef<Target> targets,
                        const std::string &weightsPath, const std::string &path,
                        Progress progress) {
  if (Status status = write(program, targets, weightsPath, path, progress);
      !status.ok())
    return emitError(UnknownLoc::get(program.getContext()),
                     status.error().message());
  return success();
}

} // namespace raddle::emit
