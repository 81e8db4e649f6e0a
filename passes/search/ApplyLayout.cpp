// Lays a model's forward graph out for given numbers of ranks.

#include "passes/search/ApplyLayout.h"
#include "passes/search/AxisSearch.h"
#include "passes/search/ExposeSplits.h"

namespace raddle {

dist::MeshAttr meshOf(const ParallelOptions &settings, MLIRContext *context,
                      ArrayRef<dist::BatchShare> shares) {
  auto count = [&](StringRef key) { return settings.pinned(key).value_or(1); };
  SmallVector<StringAttr> axes;
  SmallVector<int64_t> extents;
  auto addAxis = [&](StringRef name, int64_t ranks) {
    if (ranks > 1) {
      axes.push_back(StringAttr::get(context, name));
      extents.push_back(ranks);
    }
  };
  addAxis(dist::kMicrobatchAxis, count("microbatches"));
  addAxis(dist::kPipelineAxis, count("pp"));
  addAxis(dist::kDataAxis, count("dp") / count("ep"));
  addAxis(dist::kExpertAxis, count("ep"));
  addAxis(dist::kContextAxis, count("cp"));
  addAxis(dist::kTensorAxis, count("tp"));
  return dist::MeshAttr::get(context, axes, extents, shares);
}

llvm::Expected<OwningOpRef<func::FuncOp>>
layOut(func::FuncOp model, const ParallelOptions &settings, dist::MeshAttr mesh,
       CostModel &costs) {
  OwningOpRef<func::FuncOp> function = model.clone();
  if (int64_t ranks = mesh.getExtent(dist::kTensorAxis); ranks > 1) {
    separateFusedProjections(*function);
    repeatScarceHeads(*function, ranks);
  }
  for (auto [name, ranks] : llvm::zip(mesh.getAxes(), mesh.getExtents())) {
    if (name == dist::kPipelineAxis)
      continue;
    bool isTensor = name == dist::kTensorAxis;
    Axis axis{name, ranks, isTensor ? Technique::Tensor : Technique::Data};
    if (failed(shardAlong(axis, *function, costs)))
      return llvm::createStringError(
          name.getValue() + " has nothing to split, as " +
          (isTensor ? "the model multiplies by no matrix of weights"
                    : "the model's work does not divide along the first "
                      "dimension of its inputs (export it with a dynamic "
                      "batch)"));
  }
  for (Operation &op : function->getOps())
    op.removeDiscardableAttr(kMayReplicateAttr);
  return function;
}

} // namespace raddle
