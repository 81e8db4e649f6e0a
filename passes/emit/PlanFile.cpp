// Puts a plan's manifest, code and weights together.

#include "passes/emit/PlanFile.h"

#include "passes/emit/Code.h"
#include "passes/emit/Interface.h"
#include "passes/emit/Program.h"
#include "passes/emit/Weights.h"
#include "passes/search/StageClocks.h"

#include <future>

namespace raddle::emit {

/// Points the first values of `layout` at the blobs that `main` has stored, so
/// that they are not read again.
static void shareFirstValues(const format::Manifest &main,
                             format::Manifest &layout) {
  for (auto [stored, tensor] :
       llvm::zip(main.training().tensors(), layout.training().tensors()))
    if (const format::Weight &weight = main.weights(int(stored.weight()));
        weight.recipes().empty())
      *layout.mutable_weights(int(tensor.weight())) = weight;
}

/// Stores the code, and those weights that `earlier` has not.
static Result<format::Manifest> appendLayout(ModuleOp program,
                                             const format::Manifest &earlier,
                                             const PlanOptions &options,
                                             format::PlanWriter &writer,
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
                describeWeights(program, options.weightsPath, manifest));
  shareFirstValues(earlier, manifest);
  RADDLE_TRY(appendPlugins(options.plugins, earlier, writer, manifest));
  if (manifest.has_training()) {
    format::Training &training = *manifest.mutable_training();
    training.set_failures_per_hour(options.failuresPerHour);
    training.set_device_watts(options.deviceWatts);
    training.set_price_per_hour(options.pricePerHour);
    if (auto clocks = program->getAttrOfType<DenseF64ArrayAttr>(kClocksAttr))
      training.mutable_stage_clocks()->Assign(clocks.asArrayRef().begin(),
                                              clocks.asArrayRef().end());
  }

  // The two slow parts run side by side; only this thread touches the IR.
  std::future<Status> weightsWritten = std::async([&]() -> Status {
    for (auto [i, weight] : llvm::enumerate(*manifest.mutable_weights())) {
      Status status = weight.recipes().empty()
                          ? Status()
                          : appendWeight(ingredients, writer, weight);
      if (!status.ok())
        return status.error().within("storing '", weight.name(), "'");
      progress(i + 1, manifest.weights_size());
    }
    return {};
  });
  std::vector<Result<CompiledCode>> builds;
  for (const Target &target : options.targets)
    builds.push_back(compileCode(code, target));
  RADDLE_TRY(weightsWritten.get());
  for (const Result<CompiledCode> &compiled : builds) {
    if (!compiled.ok())
      return compiled.error();
    RADDLE_TRY(appendCode(*compiled, writer, manifest));
  }
  return manifest;
}

static Status write(ModuleOp program, ArrayRef<ModuleOp> smaller,
                    const PlanOptions &options, const std::string &path,
                    Progress progress) {
  RADDLE_ASSIGN(format::PlanWriter writer, format::PlanWriter::create(path));
  RADDLE_ASSIGN(format::Manifest manifest,
                appendLayout(program, {}, options, writer, progress));
  for (ModuleOp layout : smaller) {
    RADDLE_ASSIGN(format::Manifest part,
                  appendLayout(layout, manifest, options, writer, progress));
    *manifest.add_smaller_layouts() = std::move(part);
  }
  RADDLE_TRY(appendAttachments(options.attachments, writer, manifest));
  return writer.finish(std::move(manifest));
}

LogicalResult writePlan(ModuleOp program, ArrayRef<ModuleOp> smaller,
                        const PlanOptions &options, const std::string &path,
                        Progress progress) {
  if (Status status = write(program, smaller, options, path, progress);
      !status.ok())
    return emitError(UnknownLoc::get(program.getContext()),
                     status.error().message());
  return success();
}

} // namespace raddle::emit
