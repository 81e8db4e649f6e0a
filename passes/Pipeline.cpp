// Lists the compiler's phases in order.

#include "passes/Pipeline.h"

#include "passes/autodiff/Passes.h"
#include "passes/codegen/Passes.h"
#include "passes/decode/Passes.h"
#include "passes/fuse/Passes.h"
#include "passes/partition/Passes.h"
#include "passes/quantize/Passes.h"
#include "passes/raise/Passes.h"
#include "passes/schedule/Passes.h"
#include "passes/search/Passes.h"
#include "passes/stage/Passes.h"
#include "passes/train/Passes.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/Verifier.h"

#include <filesystem>

namespace raddle {

using Options = const PipelineOptions &;

static void raise(OpPassManager &passes, Options options) {
  buildRaisePipeline(passes);
  if (!options.precision.empty()) {
    passes.addNestedPass<func::FuncOp>(
        createSetPrecisionPass({options.precision}));
    passes.addNestedPass<func::FuncOp>(createSimplifyPass());
  }
  if (options.weightBits != 0)
    passes.addNestedPass<func::FuncOp>(
        createChooseQuantizedPass({options.weightBits}));
}

static void deriveDecode(OpPassManager &passes, Options options) {
  if (options.generates)
    buildDecodePipeline(passes);
}

static void cutStages(OpPassManager &passes, Options) {
  passes.addPass(createFormCachesPass());
  passes.addPass(createFormVariablesPass());
  passes.addPass(createCutStagesPass());
}

static void differentiate(OpPassManager &passes, Options options) {
  if (!options.search.optimizer.empty())
    passes.addPass(createDifferentiatePass());
}

static void formStep(OpPassManager &passes, Options options) {
  passes.addPass(createAddOptimizerPass({options.search.optimizer}));
  passes.addPass(createOrderCallsPass());
  passes.addPass(createPlaceHooksPass());
}

static void fuse(OpPassManager &passes, Options options) {
  bool isCuda = options.target.starts_with("cuda");
  passes.addNestedPass<func::FuncOp>(createQuantizeWeightsPass());
  if (isCuda)
    passes.addNestedPass<func::FuncOp>(createPrepareMasksPass());
  passes.addNestedPass<func::FuncOp>(
      createDecomposePass({.keepsPointwise = isCuda}));
  passes.addNestedPass<func::FuncOp>(createSimplifyPass());
  passes.addNestedPass<func::FuncOp>(createSplitSumsPass());
  passes.addNestedPass<func::FuncOp>(createSplitKeysPass({isCuda}));
  passes.addNestedPass<func::FuncOp>(createStoreWeightsPass({options.target}));
  passes.addPass(createFusePass({.callsLibraries = isCuda}));
  passes.addPass(createShareKernelsPass());
}

constexpr Phase kPhases[] = {
    {"import", [](OpPassManager &, Options) {}},
    {"raise", raise},
    {"decode", deriveDecode},
    {"search",
     [](OpPassManager &passes, Options options) {
       buildSearchPipeline(passes, options.search);
     }},
    {"shard",
     [](OpPassManager &passes, Options) { buildShardPipeline(passes); }},
    {"partition",
     [](OpPassManager &passes, Options) { buildPartitionPipeline(passes); }},
    {"stage", cutStages},
    {"differentiate", differentiate},
    {"step", formStep},
    {"fuse", fuse},
    {"schedule",
     [](OpPassManager &passes, Options) { buildSchedulePipeline(passes); }},
    {"codegen",
     [](OpPassManager &passes, Options options) {
       buildCodegenPipeline(passes, options.target);
     }},
};

ArrayRef<Phase> phases() { return kPhases; }

static LogicalResult writeReproducer(PassManager &passes, ModuleOp module,
                                     const std::string &path) {
  std::string pipeline;
  llvm::raw_string_ostream pipelineText(pipeline);
  passes.printAsTextualPipeline(pipelineText);
  AsmState state(module, OpPrintingFlags().enableDebugInfo());
  state.attachResourcePrinter("mlir_reproducer",
                              [&](Operation *, AsmResourceBuilder &resources) {
                                resources.buildString("pipeline", pipeline);
                                resources.buildBool("disable_threading", true);
                                resources.buildBool("verify_each", true);
                              });
  llvm::Error error = llvm::writeToOutput(path, [&](raw_ostream &stream) {
    module->print(stream, state);
    return llvm::Error::success();
  });
  if (error)
    return emitError(UnknownLoc::get(module.getContext()),
                     "--reproducer: " + llvm::toString(std::move(error)));
  return success();
}

LogicalResult runPhase(const Phase &phase, ModuleOp module,
                       const PipelineOptions &options, TimingScope &timing) {
  TimingScope phaseTiming = timing.nest(phase.name);
  PassManager passes(module->getName(), PassManager::Nesting::Implicit);
  phase.addPasses(passes, options);
  if (passes.empty())
    return success();
  // It is written beforehand, so that it outlasts a crash.
  if (!options.reproducer.empty() &&
      failed(writeReproducer(passes, module, options.reproducer)))
    return failure();
  passes.enableTiming(phaseTiming);
  passes.enableVerifier(false);
  if (failed(passes.run(module)))
    return failure();
  TimingScope verifying = phaseTiming.nest("verify");
  if (failed(verify(module)))
    return failure();
  std::error_code ignored;
  if (std::filesystem::is_regular_file(options.reproducer, ignored))
    std::filesystem::remove(options.reproducer, ignored);
  return success();
}

} // namespace raddle
