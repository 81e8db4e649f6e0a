// Prints the IR, the planner's choice, or a summary of the plan.

#include "tools/raddle-translate/Printing.h"

#include "dialects/dist/Mesh.h"
#include "dialects/plan/Ops.h"
#include "passes/search/SearchLayout.h"
#include "runtime/format/OutputFile.h"
#include "tools/raddle-translate/Diagnostics.h"
#include "tools/raddle-translate/ModelFiles.h"
#include "tools/raddle-translate/PlanPage.h"
#include "tools/raddle-translate/PlanReport.h"
#include "tools/raddle-translate/PlanTrace.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

namespace raddle {

ExitStatus print(const std::string &text, const CommandLine &line) {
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

ExitStatus printIr(ModuleOp module, const CommandLine &line) {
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

ExitStatus printChoice(ModuleOp module, const SearchRequest &request,
                       const CommandLine &line) {
  OwningOpRef<ModuleOp> unsplit = line.minDevices ? module.clone() : nullptr;
  FailureOr<simulate::Choice> choice = searchLayout(module, request);
  if (failed(choice))
    return ExitStatus::Failure;
  FailureOr<SmallerLayouts> smaller =
      unsplit ? searchSmallerLayouts(*unsplit, request, *line.minDevices)
              : SmallerLayouts();
  if (failed(smaller))
    return ExitStatus::Failure;
  if (Status status = writeViews(*choice, module, request.cluster, line);
      !status.ok())
    return refuse(status.error().message());
  auto report = line.printsJson ? reportAsJson : reportAsText;
  return print(report(*choice, *smaller, module, request.cluster), line);
}

static std::string describeLayout(ModuleOp program) {
  dist::MeshAttr mesh = dist::getMesh(program);
  int64_t devices = mesh ? mesh.getNumDevices() : 1;
  std::string layout = describeDevices(devices);
  if (auto chosen = program->getAttrOfType<StringAttr>(dist::kSummaryAttr))
    layout += ", " + chosen.str();
  return layout;
}

void printSummary(ModuleOp program, ArrayRef<ModuleOp> smaller,
                  const CommandLine &line) {
  const std::string &path = line.output;
  hideProgress();
  uint64_t sizeBytes = 0;
  std::ignore = llvm::sys::fs::file_size(path, sizeBytes);
  std::string layout = describeLayout(program);
  if (line.weights.empty() && lacksWeights(program))
    layout += "; weightless, so run it with --weights";
  size_t kernels = llvm::range_size(program.getOps<plan::KernelOp>());
  llvm::errs() << llvm::formatv(
      "raddle: wrote {0} ({1:F2} MB, {2} kernel{3}): {4}\n", line.shownOutput,
      double(sizeBytes) / 1e6, kernels, kernels == 1 ? "" : "s", layout);
  for (ModuleOp other : smaller)
    llvm::errs() << "raddle: it can go on with " << describeLayout(other)
                 << '\n';
}

} // namespace raddle
