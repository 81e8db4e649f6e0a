// Takes a model through the phases, for `raddle translate`, `plan` and `check`.

#include "dialects/graph/Ops.h"
#include "passes/Pipeline.h"
#include "passes/Registration.h"
#include "passes/codegen/CudaToolkit.h"
#include "passes/emit/PlanFile.h"
#include "passes/simulate/FaultCosts.h"
#include "runtime/storage/Transfer.h"
#include "tools/raddle-translate/Diagnostics.h"
#include "tools/raddle-translate/FewerDevices.h"
#include "tools/raddle-translate/ModelCheck.h"
#include "tools/raddle-translate/ModelFiles.h"
#include "tools/raddle-translate/ModelSource.h"
#include "tools/raddle-translate/Printing.h"
#include "tools/raddle-translate/Settings.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"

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

static ExitStatus translate(const CommandLine &line, MLIRContext &context) {
  PipelineOptions options;
  if (llvm::Error error = readPipelineOptions(line).moveInto(options))
    return refuseOptions(std::move(error));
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
      !line.onlyPlans && !line.onlyChecks)
    if (llvm::Error missing = CudaToolkit::find().takeError())
      return refuseOptions(std::move(missing));

  auto found = findModelFile(line);
  if (auto *status = std::get_if<ExitStatus>(&found))
    return *status;
  const auto &modelFile = std::get<std::string>(found);

  DefaultTimingManager timers;
  timers.setEnabled(line.printsTiming);
  TimingScope timing = timers.getRootScope();

  showProgress("reading the model");
  TimingScope reading = timing.nest("read");
  std::vector<frontend::UnsupportedOperator> unsupported;
  frontend::ImportOptions importing = {
      .isForGpu = target->isCuda && !target->isEmulated,
      .unsupported = line.onlyChecks ? &unsupported : nullptr};
  for (const std::string &path : line.plugins)
    frontend::loadPlugin(path, importing.customOperators);
  // Never freed: that takes time, and is not safe after an exception.
  ModuleOp module = readModel(line, modelFile, importing, context).release();
  reading.stop();
  if (!unsupported.empty())
    print(reportCheck(unsupported, nullptr, line), line);
  if (!module)
    return ExitStatus::Failure;
  if (Status status = checkOutputs(line, module); !status.ok())
    return refuse(status.error().message());
  // Later phases drop the weights that no output needs, but an edit of their
  // files could still make the model unreadable.
  if (Status status = writeDepfile(line, module); !status.ok())
    return refuse(status.error().message());
  options.reproducer = line.reproducer;
  Result<emit::Attachments> attachments = readAttachments(line, modelFile);
  if (!attachments.ok())
    return refuse(attachments.error().message());

  ModuleOp unsplit;
  for (const Phase &phase : phases()) {
    showProgress(phase.name);
    if (line.onlyPlans && phase.name == "search") {
      TimingScope searching = timing.nest(phase.name);
      return printChoice(module, options.search, line);
    }
    if (line.minDevices && phase.name == "search")
      unsplit = module.clone();
    if (failed(runPhase(phase, module, options, timing)))
      return ExitStatus::Failure;
    if (line.onlyChecks && phase.name == "decode")
      return print(reportCheck({}, module, line), line);
    if (phase.name == line.emit)
      return printIr(module, line);
  }

  SmallVector<ModuleOp> smaller;
  if (line.minDevices &&
      failed(compileForFewerDevices(unsplit, options, *line.minDevices, timing,
                                    smaller)))
    return ExitStatus::Failure;

  TimingScope emitting = timing.nest("emit");
  auto progress = [](size_t stored, size_t weights) {
    showProgress(stored == weights ? std::string("compiling the kernels")
                                   : llvm::formatv("stored {0} of {1} weights",
                                                   stored, weights)
                                         .str());
  };
  emit::PlanOptions planOptions = {
      .targets = targets,
      .weightsPath = line.weights,
      .failuresPerHour = simulate::meanFailuresPerHour(options.search.cluster),
      .deviceWatts = options.search.cluster.meanOf(&cluster::Device::watts),
      .pricePerHour =
          options.search.cluster.meanOf(&cluster::Device::pricePerHour),
      .attachments = *std::move(attachments)};
  for (const auto &[name, custom] : importing.customOperators)
    planOptions.plugins[name] = custom.library;
  if (failed(
          emit::writePlan(module, smaller, planOptions, line.output, progress)))
    return ExitStatus::Failure;
  printSummary(module, smaller, line);
  return ExitStatus::Success;
}

/// Puts paths in place of the URIs.
static Result<storage::Upload> localize(CommandLine &line) {
  RADDLE_TRY(storage::addMounts(line.mounts));
  RADDLE_ASSIGN(line.model, storage::localCopyOf(line.model));
  RADDLE_ASSIGN(line.weights, storage::localCopyOf(line.weights));
  RADDLE_ASSIGN(storage::Upload upload, storage::Upload::prepare(line.output));
  line.shownOutput = std::exchange(line.output, upload.path());
  return upload;
}

static ExitStatus run(int argc, char **argv) {
  std::vector<std::string> phaseNames;
  for (const Phase &phase : phases())
    phaseNames.emplace_back(phase.name);
  auto parsed = parseCommandLine(argc, argv, phaseNames);
  if (auto *status = std::get_if<ExitStatus>(&parsed))
    return *status;
  auto &line = std::get<CommandLine>(parsed);
  Result<storage::Upload> upload = localize(line);
  if (!upload.ok())
    return refuse(upload.error().message());

  failWithoutSignals();
  try {
    DialectRegistry registry;
    registerDialects(registry);
    // With one thread, an exception in a pass arrives here.
    static auto *context =
        new MLIRContext(registry, MLIRContext::Threading::DISABLED);
    context->loadDialect<func::FuncDialect, graph::GraphDialect>();
    printDiagnosticsOf(*context, line.model);
    ExitStatus status = translate(line, *context);
    Status sent = status == ExitStatus::Success ? upload->finish() : Status();
    return sent.ok() ? status : refuse(sent.error().message());
  } catch (const std::bad_alloc &) {
    return refuse(line.model + ": ran out of memory");
  } catch (const std::exception &error) {
    return refuse(line.model + ": " + error.what());
  }
}

} // namespace raddle

int main(int argc, char **argv) { return int(raddle::run(argc, argv)); }
