// Chooses the mesh, and the layout of every tensor on it.

#include "passes/search/ApplyLayout.h"
#include "passes/search/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

namespace raddle {
#define GEN_PASS_DEF_SEARCHLAYOUTPASS
#include "passes/search/Passes.h.inc"

namespace {

/// A copy of the model, laid out on one mesh.
struct Candidate {
  ParallelOptions settings;
  dist::MeshAttr mesh;
  OwningOpRef<func::FuncOp> function;
  Prediction prediction;
};

} // namespace

/// Every way to pin `dp` and `tp` so that all the devices are used.
static SmallVector<ParallelOptions> listMeshes(const ParallelOptions &options) {
  int64_t devices = options.devices / options.pinned("pp").value_or(1) /
                    options.pinned("cp").value_or(1);
  SmallVector<ParallelOptions> meshes;
  for (int64_t dp = devices; dp > 0; --dp) {
    int64_t tp = devices / dp;
    if (dp * tp != devices || dp % options.pinned("ep").value_or(1) != 0 ||
        options.pinned("dp").value_or(dp) != dp ||
        options.pinned("tp").value_or(tp) != tp)
      continue;
    ParallelOptions &pinned = meshes.emplace_back(options);
    pinned.pins["dp"] = dp;
    pinned.pins["tp"] = tp;
  }
  return meshes;
}

/// "tp=2: predicted 85.1 ms a run (3.02 ms communicating) at b=1, s=128"
static std::string summarize(const Candidate &candidate, ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::ListSeparator comma(",");
  for (StringAttr axis : candidate.mesh.getAxes())
    stream << comma << axis.getValue() << '=' << candidate.mesh.getExtent(axis);
  stream << llvm::format(": predicted %.3f ms a run (%.3f ms communicating)",
                         candidate.prediction.totalSeconds() * 1e3,
                         candidate.prediction.communicationSeconds * 1e3);

  SetVector<Size> symbols;
  for (Value input : (*candidate.function).getArguments())
    for (Size extent : graph::shapeOf(input))
      symbols.insert_range(graph::symbolsOf(extent));
  for (auto [index, symbol] : llvm::enumerate(symbols))
    stream << (index == 0 ? " at " : ", ") << symbol.str() << '='
           << graph::evaluateExample(symbol, module);
  return text;
}

static LogicalResult searchLayout(ModuleOp module,
                                  const ParallelOptions &options) {
  MLIRContext *context = module.getContext();
  auto model = module.lookupSymbol<func::FuncOp>("main");
  if (!model || model.isExternal())
    return emitError(module.getLoc(), "there is no function @main to lay out");
  if (dist::getMesh(module))
    return emitError(module.getLoc(), "the model is laid out already");

  std::optional<Candidate> best;
  SmallVector<std::string> obstacles;
  for (const ParallelOptions &settings : listMeshes(options)) {
    dist::MeshAttr mesh = meshOf(settings, context);
    CostModel costs(module, mesh);
    auto function = layOut(model, settings, mesh, costs);
    if (!function) {
      std::string obstacle = toString(function.takeError());
      if (!llvm::is_contained(obstacles, obstacle))
        obstacles.push_back(obstacle);
      continue;
    }
    Prediction prediction = costs.predict(**function);
    if (!best || prediction.totalSeconds() < best->prediction.totalSeconds())
      best = Candidate{settings, mesh, std::move(*function), prediction};
  }
  if (!best) {
    InFlightDiagnostic error = emitError(module.getLoc())
                               << "cannot split the model over "
                               << options.devices << " devices: ";
    for (const std::string &obstacle : obstacles)
      error << obstacle << "; ";
    return error << (options.pins.empty() ? "use one device"
                                          : "change --parallel");
  }

  module->setAttr(dist::kMeshAttr, best->mesh);
  module->setAttr(dist::kParallelAttr, best->settings.asAttribute(context));
  module->setAttr(dist::kSummaryAttr,
                  StringAttr::get(context, summarize(*best, module)));
  model.setFunctionType(best->function->getFunctionType());
  model.getBody().takeBody((*best->function).getBody());
  return success();
}

namespace {
struct SearchLayout : impl::SearchLayoutPassBase<SearchLayout> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    llvm::Expected<ParallelOptions> options = parseParallelOptions(
        devices == 0 ? std::nullopt : std::optional<int64_t>(devices),
        parallel);
    if (!options)
      return emitError(module.getLoc(), toString(options.takeError()));
    if (options->devices == 1 &&
        options->pinned("microbatches").value_or(1) == 1) {
      module->setAttr(dist::kParallelAttr, options->asAttribute(&getContext()));
      return success();
    }
    try {
      return searchLayout(module, *options);
    } catch (const graph::BuildError &error) {
      return emitError(module.getLoc(), "cannot lay the model out: ")
             << error.what();
    }
  }
};
} // namespace

void buildSearchPipeline(OpPassManager &passes,
                         const ParallelOptions &options) {
  passes.addPass(createSearchLayoutPass(
      {.devices = options.devices, .parallel = options.pinsAsText()}));
}

} // namespace raddle
