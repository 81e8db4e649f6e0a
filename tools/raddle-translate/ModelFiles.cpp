// Reads the model, and keeps the outputs off its files.

#include "tools/raddle-translate/ModelFiles.h"

#include "dialects/graph/Ops.h"
#include "dialects/graph/Training.h"
#include "frontend/Import.h"
#include "runtime/format/OutputFile.h"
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

/// Some may be empty, or name nothing on disk.
static std::set<std::string> filesOfModel(const CommandLine &line,
                                          ModuleOp module) {
  std::set<std::string> files(line.plugins.begin(), line.plugins.end());
  files.insert(line.model);
  for (StringRef file : weightFilesOf(module))
    files.emplace(file);
  if (auto shards = format::listWeightFiles(line.weights); shards.ok())
    files.insert(shards->begin(), shards->end());
  for (const std::string &folder : {line.model, line.tokenizer}) {
    std::error_code ignored;
    for (const auto &entry :
         std::filesystem::directory_iterator(folder, ignored))
      if (isInModelFolder(entry.path(), line))
        files.insert(entry.path());
  }
  return files;
}

static bool isFileOfModel(StringRef path, const CommandLine &line,
                          ModuleOp module) {
  return llvm::any_of(filesOfModel(line, module), [&](StringRef file) {
    return llvm::sys::fs::equivalent(file, path);
  });
}

/// As Make, Ninja and CMake all read it.
static Result<std::string> escapeForMake(const std::string &path) {
  std::string escaped;
  for (char letter : std::filesystem::absolute(path).string()) {
    if (StringRef("\n\r\t\\").contains(letter))
      return Error(
          Code::InvalidArgument, "a depfile cannot name '", path,
          "', which has a line break, a tab or a backslash; rename it");
    escaped += letter == '$'                       ? "$"
               : StringRef(" #:").contains(letter) ? "\\"
                                                   : "";
    escaped += letter;
  }
  return escaped;
}

Status writeDepfile(const CommandLine &line, ModuleOp module) {
  if (line.depfile.empty())
    return {};
  std::set<std::string> files = filesOfModel(line, module);
  files.insert({line.cluster, line.mounts});
  RADDLE_ASSIGN(std::string rule, escapeForMake(line.output));
  rule += ":";
  for (const std::string &file : files) {
    // An export that this command made has no name, and will be gone.
    if (!llvm::sys::fs::is_regular_file(file) || file.starts_with("/proc/"))
      continue;
    RADDLE_ASSIGN(std::string name, escapeForMake(file));
    rule += " \\\n  " + name;
  }
  rule += "\n";
  return format::writeFile(line.depfile, std::as_bytes(std::span(rule)));
}

Status checkOutputs(const CommandLine &line, ModuleOp module) {
  std::set<std::filesystem::path> taken;
  for (const std::string &path :
       {line.output, line.report, line.trace, line.depfile, line.reproducer}) {
    if (path.empty())
      continue;
    std::error_code ignored;
    auto resolved = std::filesystem::weakly_canonical(
        std::filesystem::absolute(path, ignored), ignored);
    const char *use =
        isFileOfModel(path, line, module)               ? "a file of the model"
        : llvm::sys::fs::equivalent(line.cluster, path) ? "the cluster file"
        : llvm::sys::fs::equivalent(line.mounts, path)  ? "the mount file"
        : !taken.insert(resolved).second                ? "named twice"
                                                        : nullptr;
    if (use)
      return Error(Code::InvalidArgument, "the output ", path, " is ", use,
                   "; choose another name");
  }
  return {};
}

} // namespace raddle
