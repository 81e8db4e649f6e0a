// Chooses the mesh, and the layout of every tensor on it.

#include "passes/search/AxisSearch.h"
#include "passes/search/ExposeSplits.h"
#include "passes/search/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

namespace raddle {
#define GEN_PASS_DEF_SEARCHLAYOUTPASS
#include "passes/search/Passes.h.inc"

namespace {

struct AxisKind {
  StringLiteral key;
  Technique technique;
  /// Why a model may have nothing to split this way.
  StringLiteral obstacle;
};

/// From the outermost axis of the mesh to the one that communicates most.
constexpr AxisKind kAxisKinds[] = {
    {"dp", Technique::Data,
     "the model's work does not divide along the first dimension of its "
     "inputs (export it with a dynamic batch)"},
    {"tp", Technique::Tensor, "the model multiplies by no matrix of weights"},
};

/// A copy of the model, laid out on one mesh.
struct Candidate {
  ParallelOptions settings;
  dist::MeshAttr mesh;
  OwningOpRef<func::FuncOp> function;
  Prediction prediction;
};

} // namespace

/// Every way to pin the remaining `kinds` so that they use `devices`.
static SmallVector<ParallelOptions> listMeshes(const ParallelOptions &options,
                                               ArrayRef<AxisKind> kinds,
                                               int64_t devices) {
  SmallVector<ParallelOptions> meshes;
  if (kinds.empty() && devices == 1)
    meshes.push_back(options);
  for (int64_t ranks = devices; ranks > 0 && !kinds.empty(); --ranks) {
    if (devices % ranks != 0 ||
        options.pinned(kinds[0].key).value_or(ranks) != ranks)
      continue;
    ParallelOptions pinned = options;
    pinned.pins[kinds[0].key] = ranks;
    meshes.append(listMeshes(pinned, kinds.drop_front(), devices / ranks));
  }
  return meshes;
}

static dist::MeshAttr meshOf(const ParallelOptions &settings,
                             MLIRContext *context) {
  SmallVector<StringAttr> axes;
  SmallVector<int64_t> extents;
  for (const AxisKind &kind : kAxisKinds) {
    if (int64_t ranks = settings.pins.at(kind.key); ranks > 1) {
      axes.push_back(StringAttr::get(context, kind.key));
      extents.push_back(ranks);
    }
  }
  return dist::MeshAttr::get(context, axes, extents);
}

/// Solves one axis at a time. Adds to `obstacles` if one has nothing to split.
static std::optional<Candidate> layOut(func::FuncOp model,
                                       const ParallelOptions &settings,
                                       SetVector<const AxisKind *> &obstacles) {
  MLIRContext *context = model.getContext();
  Candidate candidate{settings, meshOf(settings, context), model.clone(), {}};
  func::FuncOp function = *candidate.function;
  if (int64_t ranks = settings.pins.at("tp"); ranks > 1) {
    separateFusedProjections(function);
    repeatScarceHeads(function, ranks);
  }

  CostModel costs(model->getParentOfType<ModuleOp>(), candidate.mesh);
  for (const AxisKind &kind : kAxisKinds) {
    Axis axis{StringAttr::get(context, kind.key), settings.pins.at(kind.key),
              kind.technique};
    if (axis.ranks > 1 && failed(shardAlong(axis, function, costs))) {
      obstacles.insert(&kind);
      return std::nullopt;
    }
  }
  for (Operation &op : function.getOps())
    op.removeDiscardableAttr(kMayReplicateAttr);
  candidate.prediction = costs.predict(function);
  return candidate;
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
  SetVector<const AxisKind *> obstacles;
  for (const ParallelOptions &settings :
       listMeshes(options, kAxisKinds, options.devices)) {
    std::optional<Candidate> candidate = layOut(model, settings, obstacles);
    if (candidate && (!best || candidate->prediction.totalSeconds() <
                                   best->prediction.totalSeconds()))
      best = std::move(candidate);
  }
  if (!best) {
    InFlightDiagnostic error = emitError(module.getLoc())
                               << "cannot split the model over "
                               << options.devices << " devices: ";
    for (const AxisKind *kind : obstacles)
      error << kind->key << " has nothing to split, as " << kind->obstacle
            << "; ";
    return error << (options.pins.empty() ? "use one device"
                                          : "change --parallel");
  }

  module->setAttr(dist::kMeshAttr, best->mesh);
  module->setAttr(dist::kParallelAttr, best->settings.asAttribute(context));
  module->setAttr(dist::kSummaryAttr,
                  StringAttr::get(context, summarize(*best, module)));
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
    if (options->devices == 1) {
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
