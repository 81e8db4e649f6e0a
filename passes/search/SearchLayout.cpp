// Chooses the mesh, and the layout of every tensor on it.

#include "passes/search/SearchLayout.h"

#include "dialects/graph/Generation.h"
#include "dialects/graph/Training.h"
#include "dialects/plan/Routines.h"
#include "passes/search/ApplyLayout.h"
#include "passes/search/ModelProfiles.h"
#include "passes/search/Passes.h"
#include "passes/search/StageClocks.h"
#include "passes/simulate/Clocks.h"
#include "passes/simulate/Explanations.h"
#include "passes/simulate/WhatIf.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

namespace raddle {
#define GEN_PASS_DEF_SEARCHLAYOUTPASS
#include "passes/search/Passes.h.inc"

using simulate::Choice;
using simulate::describeNeed;
using simulate::formatSeconds;
using simulate::Simulation;

std::string describeExampleSizes(ModuleOp module) {
  SetVector<Size> symbols;
  for (Value input : module.lookupSymbol<func::FuncOp>("main").getArguments())
    for (Size extent : graph::shapeOf(input))
      symbols.insert_range(graph::symbolsOf(extent));
  SmallVector<std::string> sizes;
  for (Size symbol : symbols)
    sizes.push_back(symbol.str() + "=" +
                    std::to_string(graph::evaluateExample(symbol, module)));
  return llvm::join(sizes, ", ");
}

/// The largest first dimension of an input.
static int64_t countBatchRows(func::FuncOp model) {
  int64_t rows = 1;
  for (Value input : model.getArguments())
    if (ArrayRef<Size> shape = graph::shapeOf(input); !shape.empty())
      rows = std::max(rows, graph::evaluateExample(shape[0], model));
  return rows;
}

/// The keys that a plan that generates cannot use, and their values when off.
/// Its tokens are one batch, whose sequences each keep to one cache.
constexpr std::pair<StringLiteral, int64_t> kOffInGeneration[] = {
    {"dp", 1}, {"cp", 1},           {"ep", 1},
    {"sp", 0}, {"microbatches", 1}, {"interleave", 1}};

static simulate::Pins pinsFor(ModuleOp module, ParallelOptions options) {
  if (graph::getGeneration(module))
    for (auto [key, off] : kOffInGeneration)
      options.pins[key] = off;
  return pinsOf(options);
}

static void liftMemoryLimit(cluster::Cluster &cluster) {
  for (cluster::NodeType &nodes : cluster.nodeTypes)
    nodes.device.memoryBytes = std::numeric_limits<float>::max();
}

namespace {

class Planner {
public:
  Planner(func::FuncOp model, const SearchRequest &request)
      : model(model), module(model->getParentOfType<ModuleOp>()),
        request(request), pins(pinsFor(module, request.parallel)),
        profiles(model, request.cluster.nodeTypes.front()),
        source([this](const simulate::Layout &layout) {
          return profiles.find(layout);
        }),
        job{.cluster = request.cluster,
            .trains = graph::isTraining(module),
            .optimizerMoments = request.optimizer == "sgd" ? 1 : 2,
            .workingBytes = profiles.getWorkingBytes(),
            .usesFp8 = request.usesFp8,
            .batch = countBatchRows(model),
            .goal = request.goal} {
    if (request.ignoresMemory)
      liftMemoryLimit(job.cluster);
  }

  FailureOr<Choice> run() {
    while (std::optional<Choice> choice = simulate::search(job, source, pins)) {
      const Simulation &best = choice->best;
      if (best.fits() && best.stepJoules > 0 &&
          (job.goal.involvesClocks() || request.tracesEnergy))
        simulate::chooseClocks(job, source, *choice);
      if (best.fits() && best.meanWatts() > job.goal.capWatts)
        return emitError(module.getLoc())
               << "no clocks keep " << job.cluster.str()
               << " within --power-cap: the least is "
               << std::lround(best.meanWatts())
               << " W; raise the cap, or use fewer devices";
      if (!best.fits() && !job.cluster.isNominal)
        return refuseForMemory(best);
      if (!best.fits()) {
        emitWarning(module.getLoc())
            << "every layout needs " << describeNeed(best)
            << ", so memory is left out of the choice; describe your machines "
               "with --cluster";
        liftMemoryLimit(job.cluster);
      } else if (succeeded(apply(best))) {
        if (request.tracesScaling)
          choice->scaling = simulate::traceScaling(job, source, pins);
        return std::move(*choice);
      }
    }
    return refuseForObstacles();
  }

  /// What `run` would choose for other devices or pins, or else its nearest
  /// miss.
  std::optional<Simulation> preview(const SearchRequest &other) const {
    simulate::Job variant = job;
    variant.cluster = other.cluster;
    if (other.ignoresMemory)
      liftMemoryLimit(variant.cluster);
    simulate::Pins otherPins = pinsOf(other.parallel);
    std::optional<Choice> choice = simulate::search(variant, source, otherPins);
    if (choice && !choice->best.fits() && variant.cluster.isNominal) {
      liftMemoryLimit(variant.cluster);
      choice = simulate::search(variant, source, otherPins);
    }
    return choice ? std::optional(std::move(choice->best)) : std::nullopt;
  }

private:
  LogicalResult refuseForMemory(const Simulation &nearest) {
    InFlightDiagnostic error = emitError(module.getLoc());
    error << "the model does not fit in the memory of " << job.cluster.str()
          << ": the nearest layout, " << describe(nearest.layout) << ", needs "
          << describeNeed(nearest) << "; ";
    if (!request.parallel.pins.empty())
      if (auto other = simulate::search(job, source, pinsFor(module, {}));
          other && other->best.fits())
        return error << "it would fit with --parallel "
                     << describe(other->best.layout);
    if (auto larger =
            simulate::findClusterThatFits(job, source, pinsFor(module, {})))
      return error << "it would fit on " << larger->str();
    return error << "more devices would not help, so use smaller inputs";
  }

  LogicalResult refuseForObstacles() {
    InFlightDiagnostic error = emitError(module.getLoc());
    int64_t devices = request.parallel.devices;
    error << "cannot split the model";
    if (devices > 1)
      error << " over " << devices << " devices";
    error << ": ";
    for (const std::string &obstacle : profiles.getObstacles())
      error << obstacle << "; ";
    return error << (request.parallel.pins.empty() ? "use one device"
                                                   : "change --parallel");
  }

  /// "tp=2: predicted 85.1 ms a run (3.02 ms communicating) at b=1, s=128"
  std::string summarize(const Simulation &best) {
    std::string sizes = describeExampleSizes(module);
    return llvm::formatv("{0}: predicted {1} a {2} ({3} communicating){4}{5}",
                         describe(best.layout), formatSeconds(best.stepSeconds),
                         job.trains ? "step" : "run",
                         formatSeconds(best.seconds.communication),
                         sizes.empty() ? "" : " at ", sizes);
  }

  /// Fails, and rules the layout out, if only the short model could take it.
  LogicalResult apply(const Simulation &best) {
    MLIRContext *context = module.getContext();
    ParallelOptions settings = settingsOf(best.layout);
    SmallVector<dist::BatchShare> shares;
    for (simulate::BatchShare share : best.shares)
      shares.push_back({share.ranks, share.rows});
    dist::MeshAttr mesh = meshOf(settings, context, shares);

    for (auto mark : model.getOps<plan::LayerOp>())
      mark.setStartsChunk(false);
    for (int segment : ArrayRef(best.cuts).drop_front().drop_back())
      cast<plan::LayerOp>(profiles.markBefore(segment)).setStartsChunk(true);

    if (!mesh.getAxes().empty()) {
      CostModel costs(module, mesh, job.cluster.nodeTypes.front());
      auto laidOut = layOut(model, settings, mesh, costs);
      if (!laidOut) {
        profiles.refuse(best.layout, toString(laidOut.takeError()));
        return failure();
      }
      model.setFunctionType((*laidOut)->getFunctionType());
      model.getBody().takeBody((*laidOut)->getBody());
      module->setAttr(dist::kMeshAttr, mesh);
      module->setAttr(dist::kSummaryAttr,
                      StringAttr::get(context, summarize(best)));
    }
    module->setAttr(dist::kParallelAttr, settings.asAttribute(context));
    if (job.goal.involvesClocks())
      module->setAttr(
          kClocksAttr,
          DenseF64ArrayAttr::get(
              context, llvm::map_to_vector(best.stages,
                                           [](const simulate::Stage &stage) {
                                             return stage.clock;
                                           })));
    if (!job.trains && best.layout.pp == 1)
      for (auto mark : llvm::to_vector(model.getOps<plan::LayerOp>()))
        mark.erase();
    return success();
  }

  func::FuncOp model;
  ModuleOp module;
  const SearchRequest &request;
  simulate::Pins pins;
  ModelProfiles profiles;
  simulate::ProfileSource source;
  simulate::Job job;
};

} // namespace

static LogicalResult checkRequest(ModuleOp module,
                                  const SearchRequest &request) {
  for (StringRef key : {"zero", "recompute"})
    if (!graph::isTraining(module) &&
        request.parallel.pinned(key).value_or(0) != 0)
      return emitError(module.getLoc())
             << "--parallel: " << key << " applies only to --mode train";
  for (auto [key, off] : kOffInGeneration)
    if (graph::getGeneration(module) &&
        request.parallel.pinned(key).value_or(off) != off)
      return emitError(module.getLoc())
             << "--parallel: " << key << "=" << *request.parallel.pinned(key)
             << " does not apply to --mode generate, which splits a model by "
                "tp and pp; for more throughput, run several copies of the "
                "plan";
  for (const cluster::NodeType &nodes : request.cluster.nodeTypes)
    if (request.goal.involvesClocks() && nodes.device.watts == 0)
      return emitError(module.getLoc())
             << "the power of " << nodes.device.name
             << " is not known; give it in a cluster file";
  for (const cluster::NodeType &nodes : request.cluster.nodeTypes)
    if (request.usesFp8 && nodes.device.fp8.peak == 0)
      return emitError(module.getLoc())
             << nodes.device.name << " has no fp8; use --precision bf16";
  return success();
}

template <typename Found>
static FailureOr<Found>
withPlanner(ModuleOp module, const SearchRequest &request,
            function_ref<FailureOr<Found>(Planner &)> use) {
  auto model = module.lookupSymbol<func::FuncOp>("main");
  if (!model || model.isExternal())
    return emitError(module.getLoc(), "there is no function @main to lay out");
  if (dist::getMesh(module) || !model.getOps<plan::LayerOp>().empty())
    return emitError(module.getLoc(), "the model is laid out already");
  if (failed(checkRequest(module, request)))
    return failure();
  module.getContext()->loadDialect<dist::DistDialect, plan::PlanDialect>();
  try {
    markLayers(model, request.parallel.pinned("pp").value_or(1) *
                          request.parallel.pinned("interleave").value_or(1));
    Planner planner(model, request);
    return use(planner);
  } catch (const graph::BuildError &error) {
    return emitError(module.getLoc(), "cannot lay the model out: ")
           << error.what();
  }
}

FailureOr<Choice> searchLayout(ModuleOp module, const SearchRequest &request) {
  return withPlanner<Choice>(module, request,
                             [](Planner &planner) { return planner.run(); });
}

FailureOr<SmallerLayouts> searchSmallerLayouts(ModuleOp module,
                                               const SearchRequest &request,
                                               int64_t minDevices) {
  OwningOpRef<ModuleOp> copy = module.clone();
  return withPlanner<SmallerLayouts>(*copy, request, [&](Planner &planner) {
    return chooseSmallerLayouts(
        module.getLoc(), request, minDevices,
        [&](const SearchRequest &other) { return planner.preview(other); });
  });
}

namespace {
struct SearchLayout : impl::SearchLayoutPassBase<SearchLayout> {
  using Base::Base;
  explicit SearchLayout(const SearchRequest &request) : given(request) {
    // A reproducer has only these.
    devices = request.parallel.devices;
    parallel = request.parallel.pinsAsText();
    optimizer = request.optimizer;
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  llvm::Expected<SearchRequest> readOptions() {
    llvm::Expected<SearchRequest> request = parseSearchRequest(
        devices == 0 ? std::nullopt : std::optional<int64_t>(devices), parallel,
        machines, "cpu");
    if (request)
      request->optimizer = optimizer;
    return request;
  }

  LogicalResult run(ModuleOp module) {
    llvm::Expected<SearchRequest> request = given ? *given : readOptions();
    if (!request)
      return emitError(module.getLoc(), toString(request.takeError()));
    // With one device to run on and no limit to keep, there is no choice.
    Attribute settings = request->parallel.asAttribute(&getContext());
    if (request->parallel.devices == 1 && request->cluster.isNominal &&
        !graph::isTraining(module) &&
        settings == ParallelOptions().asAttribute(&getContext())) {
      module->setAttr(dist::kParallelAttr, settings);
      return success();
    }
    return searchLayout(module, *request);
  }

  std::optional<SearchRequest> given;
};
} // namespace

void buildSearchPipeline(OpPassManager &passes, const SearchRequest &request) {
  passes.addPass(std::make_unique<SearchLayout>(request));
}

} // namespace raddle
