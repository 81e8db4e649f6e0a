// Reads the model, and keeps the outputs off its files.

#include "tools/raddle-translate/ModelFiles.h"

#include "dialects/graph/Ops.h"
#include "dialects/graph/Training.h"
#include "frontend/Import.h"
#include "runtime/format/WeightFiles.h"
#include "tools/raddle-translate/ModelSource.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"

#include <filesystem>
#include <set>

namespace raddle {

static OwningOpRef<ModuleOp> readGraph(const CommandLine &line,
                                       MLIRContext &context) {
  auto reject = [&](const Twine &cause) -> OwningOpRef<ModuleOp> {
    emitError(UnknownLoc::get(&context), cause);
    return nullptr;
  };
  if (!line.shapes.empty())
    return reject("--shape does not apply to IR; change the types of @main");
  if (!line.loss.empty() || !line.frozen.empty())
    return reject("--loss and --freeze do not apply to IR; give them with "
                  "--emit import");
  auto module = parseSourceFile<ModuleOp>(line.model, &context);
  if (!module)
    return nullptr;
  if (graph::isTraining(*module) != (line.mode == "train"))
    return reject("this IR is not for --mode " + line.mode +
                  "; use the mode that it was imported in");
  auto main = module->lookupSymbol<func::FuncOp>("main");
  auto isStray = [&](Operation &op) {
    return &op != main && (!isa<func::FuncOp>(op) ||
                           SymbolTable::symbolKnownUseEmpty(&op, *module));
  };
  if (!main || !main.getBody().hasOneBlock() ||
      llvm::any_of(module->getOps(), isStray) ||
      !llvm::all_of(main.getArgumentTypes(),
                    llvm::IsaPred<graph::TensorType>) ||
      !llvm::all_of(main.getResultTypes(), llvm::IsaPred<graph::TensorType>))
    return reject("a model in IR is one function on graph tensors, @main, as "
                  "--emit import prints it");
  return module;
}

OwningOpRef<ModuleOp> readModel(const CommandLine &line,
                                const std::string &file,
                                frontend::ImportOptions options,
                                MLIRContext &context) {
  if (file.ends_with(".mlir"))
    return readGraph(line, context);
  options.fixedShapes = line.shapes;
  options.trains = line.mode == "train";
  options.addsCrossEntropy = !line.loss.empty();
  options.frozen = line.frozen;
  options.probes.insert_range(line.probes);
  return frontend::importModel(file, &context, options);
}

/// A weight that the model lacks has the file "".
static llvm::SmallDenseSet<StringRef> weightFilesOf(ModuleOp module) {
  llvm::SmallDenseSet<StringRef> files;
  module.walk([&](graph::WeightOp weight) { files.insert(weight.getFile()); });
  for (const graph::StateTensor &tensor : graph::getStateTensors(module))
    files.insert(tensor.file);
  return files;
}

bool lacksWeights(ModuleOp module) {
  return weightFilesOf(module).contains("");
}

static bool isFileOfModel(StringRef path, const CommandLine &line,
                          ModuleOp module) {
  llvm::SmallDenseSet<StringRef> files = weightFilesOf(module);
  files.insert(line.model);
  files.insert(line.plugins.begin(), line.plugins.end());
  auto shards = format::listWeightFiles(line.weights);
  if (shards.ok())
    files.insert(shards->begin(), shards->end());
  return isInModelFolder(path.str(), line) ||
         llvm::any_of(files, [&](StringRef file) {
           return llvm::sys::fs::equivalent(file, path);
         });
}

Status checkOutputs(const CommandLine &line, ModuleOp module) {
  std::set<std::filesystem::path> taken;
  for (const std::string &path : {line.output, line.report, line.trace}) {
    if (path.empty())
      continue;
    std::error_code ignored;
    auto resolved = std::filesystem::weakly_canonical(
        std::filesystem::absolute(path, ignored), ignored);
    const char *use = isFileOfModel(path, line, module) ? "a file of the model"
                      : llvm::sys::fs::equivalent(line.cluster, path)
                          ? "the cluster file"
                      : !taken.insert(resolved).second ? "named twice"
                                                       : nullptr;
    if (use)
      return Error(Code::InvalidArgument, "the output ", path, " is ", use,
                   "; choose another name");
  }
  return {};
}

} // namespace raddle
