// `raddle translate`: compiles a model into a plan.

#include "dialects/dist/Mesh.h"
#include "dialects/plan/Ops.h"
#include "frontend/Import.h"
#include "passes/Pipeline.h"
#include "passes/Registration.h"
#include "passes/codegen/CudaToolkit.h"
#include "passes/emit/PlanFile.h"
#include "passes/search/SearchLayout.h"
#include "runtime/format/OutputFile.h"
#include "runtime/format/WeightFiles.h"
#include "tools/raddle-translate/Diagnostics.h"
#include "tools/raddle-translate/PlanPage.h"
#include "tools/raddle-translate/PlanReport.h"
#include "tools/raddle-translate/PlanTrace.h"
#include "tools/raddle-translate/Settings.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <filesystem>
#include <set>

namespace raddle {

static ExitStatus refuseOptions(llvm::Error error) {
  ExitStatus status = ExitStatus::Failure;
  llvm::handleAllErrors(
      std::move(error),
      [&](const ParallelOptionsError &cause) {
        status =
            refuse(cause.message(), cause.isWrongUsage ? ExitStatus::WrongUsage
                                                       : ExitStatus::Failure);
      },
      [](const llvm::ErrorInfoBase &cause) { refuse(cause.message()); });
  return status;
}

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
  if (!main || !main.getBody().hasOneBlock() ||
      !llvm::hasSingleElement(module->getOps()) ||
      !llvm::all_of(main.getArgumentTypes(),
                    llvm::IsaPred<graph::TensorType>) ||
      !llvm::all_of(main.getResultTypes(), llvm::IsaPred<graph::TensorType>))
    return reject("a model in IR is one function on graph tensors, @main, as "
                  "--emit import prints it");
  return module;
}

static OwningOpRef<ModuleOp> readModel(const CommandLine &line,
                                       MLIRContext &context) {
  if (line.model.ends_with(".mlir"))
    return readGraph(line, context);
  return frontend::importModel(line.model, &context,
                               {.fixedShapes = line.shapes,
                                .trains = line.mode == "train",
                                .addsCrossEntropy = !line.loss.empty(),
                                .frozen = line.frozen});
}

/// A weight that the model lacks has the file "".
static llvm::SmallDenseSet<StringRef> weightFilesOf(ModuleOp module) {
  llvm::SmallDenseSet<StringRef> files;
  module.walk([&](graph::WeightOp weight) { files.insert(weight.getFile()); });
  for (const graph::StateTensor &tensor : graph::getStateTensors(module))
    files.insert(tensor.file);
  return files;
}

static bool isFileOfModel(StringRef path, const CommandLine &line,
                          ModuleOp module) {
  llvm::SmallDenseSet<StringRef> files = weightFilesOf(module);
  files.insert(line.model);
  auto shards = format::listWeightFiles(line.weights);
  if (shards.ok())
    files.insert(shards->begin(), shards->end());
  return llvm::any_of(files, [&](StringRef file) {
    return llvm::sys::fs::equivalent(file, path);
  });
}

/// Fails if an output would replace an input, or another output.
static Status checkOutputs(const CommandLine &line, ModuleOp module) {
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

static ExitStatus print(const std::string &text, const CommandLine &line) {
  hideProgress();
  if (line.output.empty()) {
    if (std::fputs(text.c_str(), stdout) == EOF || std::fflush(stdout) == EOF)
      return refuse(
          Error::fromErrno("cannot write to standard output").message());
  } else if (Status status =
                 format::writeFile(line.output, std::as_bytes(std::span(text)));
             !status.ok()) {
    return refuse(status.error().message());
  }
  return ExitStatus::Success;
}

static ExitStatus printIr(ModuleOp module, const CommandLine &line) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().assumeVerified().enableDebugInfo(
                           line.printsLocations));
  return print(text, line);
}

static Status writeViews(const simulate::Choice &choice, ModuleOp module,
                         const cluster::Cluster &cluster,
                         const CommandLine &line) {
  // If either path cannot be written, both stay as they are.
  std::optional<format::OutputFile> traceFile;
  if (!line.trace.empty()) {
    RADDLE_ASSIGN(traceFile, format::OutputFile::create(line.trace));
  }
  if (!line.report.empty()) {
    std::string page = reportAsHtml(choice, module, cluster,
                                    llvm::sys::path::filename(line.model));
    RADDLE_TRY(format::writeFile(line.report, std::as_bytes(std::span(page))));
  }
  return traceFile ? traceOf(choice.best).write(*std::move(traceFile))
                   : Status();
}

static ExitStatus printChoice(ModuleOp module, const SearchRequest &request,
                              const CommandLine &line) {
  FailureOr<simulate::Choice> choice = searchLayout(module, request);
  if (failed(choice))
    return ExitStatus::Failure;
  if (Status status = writeViews(*choice, module, request.cluster, line);
      !status.ok())
    return refuse(status.error().message());
  auto report = line.printsJson ? reportAsJson : reportAsText;
  return print(report(*choice, module, request.cluster), line);
}

static void printSummary(ModuleOp program, const CommandLine &line) {
  const std::string &path = line.output;
  hideProgress();
  uint64_t sizeBytes = 0;
  std::ignore = llvm::sys::fs::file_size(path, sizeBytes);
  dist::MeshAttr mesh = dist::getMesh(program);
  std::string layout =
      mesh ? std::to_string(mesh.getNumDevices()) + " devices" : "1 device";
  if (auto chosen = program->getAttrOfType<StringAttr>(dist::kSummaryAttr))
    layout += ", " + chosen.str();
  if (line.weights.empty() && weightFilesOf(program).contains(""))
    layout += "; weightless, so run it with --weights";
  size_t kernels = llvm::range_size(program.getOps<plan::KernelOp>());
  llvm::errs() << llvm::formatv(
      "raddle: wrote {0} ({1:F2} MB, {2} kernel{3}): {4}\n", path,
      double(sizeBytes) / 1e6, kernels, kernels == 1 ? "" : "s", layout);
}

static ExitStatus translate(const CommandLine &line, MLIRContext &context) {
  PipelineOptions options;
  if (llvm::Error error = readPipelineOptions(line).moveInto(options))
    return refuseOptions(std::move(error));
  if (line.mode == "generate")
    return refuse("--mode " + line.mode +
                  " is not supported; use 'infer' or 'train'");
  llvm::Expected<Target> target = line.target == "cpu"
                                      ? Target::forCpu(options.target)
                                      : Target::named(options.target);
  if (!target)
    return refuseOptions(target.takeError());
  std::vector<Target> targets = {*target};
  for (const std::string &name : options.otherTargets)
    if (llvm::Error error =
            Target::named(name).moveInto(targets.emplace_back()))
      return refuseOptions(std::move(error));
  // Better now than after every weight has been stored.
  if (target->isCuda && !target->isEmulated && line.emit.empty() &&
      !line.onlyPlans)
    if (llvm::Error missing = CudaToolkit::find().takeError())
      return refuseOptions(std::move(missing));

  DefaultTimingManager timers;
  timers.setEnabled(line.printsTiming);
  TimingScope timing = timers.getRootScope();

  showProgress("reading the model");
  TimingScope reading = timing.nest("read");
  // Never freed: that takes time, and is not safe after an exception.
  ModuleOp module = readModel(line, context).release();
  reading.stop();
  if (!module)
    return ExitStatus::Failure;
  if (Status status = checkOutputs(line, module); !status.ok())
    return refuse(status.error().message());

  for (const Phase &phase : phases()) {
    showProgress(phase.name);
    if (line.onlyPlans && phase.name == "search") {
      TimingScope searching = timing.nest(phase.name);
      return printChoice(module, options.search, line);
    }
    if (failed(runPhase(phase, module, options, timing)))
      return ExitStatus::Failure;
    if (phase.name == line.emit)
      return printIr(module, line);
  }

  TimingScope emitting = timing.nest("emit");
  auto progress = [](size_t stored, size_t weights) {
    showProgress(stored == weights ? std::string("compiling the kernels")
                                   : llvm::formatv("stored {0} of {1} weights",
                                                   stored, weights)
                                         .str());
  };
  if (failed(emit::writePlan(module, targets, line.weights, line.output,
                             progress)))
    return ExitStatus::Failure;
  printSummary(module, line);
  return ExitStatus::Success;
}

static ExitStatus run(int argc, char **argv) {
  std::vector<std::string> phaseNames;
  for (const Phase &phase : phases())
    phaseNames.emplace_back(phase.name);
  auto parsed = parseCommandLine(argc, argv, phaseNames);
  if (auto *status = std::get_if<ExitStatus>(&parsed))
    return *status;
  const auto &line = std::get<CommandLine>(parsed);

  failWithoutSignals();
  try {
    DialectRegistry registry;
    registerDialects(registry);
    // With one thread, an exception in a pass arrives here.
    static auto *context =
        new MLIRContext(registry, MLIRContext::Threading::DISABLED);
    context->loadDialect<func::FuncDialect, graph::GraphDialect>();
    printDiagnosticsOf(*context, line.model);
    return translate(line, *context);
  } catch (const std::bad_alloc &) {
    return refuse(line.model + ": ran out of memory");
  } catch (const std::exception &error) {
    return refuse(line.model + ": " + error.what());
  }
}

} // namespace raddle

int main(int argc, char **argv) { return int(raddle::run(argc, argv)); }
