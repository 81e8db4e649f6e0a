// Lays a model's forward graph out for given numbers of ranks.

#include "passes/search/ApplyLayout.h"
#include "dialects/graph/ControlOps.h"
#include "dialects/graph/Location.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/Training.h"
#include "passes/DeadOps.h"
#include "passes/search/AxisSearch.h"
#include "passes/search/ExposeSequence.h"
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

static Axis describeAxis(StringAttr name, dist::MeshAttr mesh,
                         bool splitsSequence) {
  Axis axis{name, mesh.getExtent(name), Divides::Batch};
  axis.hasEqualShares = name != dist::kDataAxis || mesh.getShares().empty();
  if (name == dist::kContextAxis)
    axis.purpose = Divides::Sequence;
  if (name == dist::kTensorAxis) {
    axis.purpose = Divides::Features;
    axis.alsoSplitsSequence = splitsSequence;
  }
  return axis;
}

static llvm::Error nothingToSplit(StringRef key, StringRef reason) {
  return llvm::createStringError(key + " has nothing to split, as " + reason);
}

static llvm::Error checkPurposeIsMet(const Axis &axis, Divided divided) {
  StringRef key = axis.name == dist::kMicrobatchAxis ? StringRef("microbatches")
                                                     : axis.name.getValue();
  if (axis.purpose == Divides::Batch && !divided.batch)
    return nothingToSplit(key, "the model's work does not divide along the "
                               "first dimension of its inputs (export it with "
                               "a dynamic batch)");
  if (axis.purpose == Divides::Features && !divided.weights)
    return nothingToSplit(key, "the model multiplies by no matrix of weights");
  if ((axis.purpose == Divides::Sequence || axis.alsoSplitsSequence) &&
      !divided.sequence)
    return nothingToSplit(axis.alsoSplitsSequence ? "sp" : key,
                          "the model's work does not divide along a sequence");
  return llvm::Error::success();
}

/// Microbatches run one after another, so they can only join their outputs.
static llvm::Error checkMicrobatchesAreIndependent(func::FuncOp function,
                                                   bool isTraining) {
  for (auto reshard : function.getOps<dist::ReshardOp>()) {
    Value input = reshard.getInput();
    dist::Layout held = dist::layoutOf(input.getType(), reshard.getAxisAttr());
    auto users = reshard->getUsers();
    auto user = llvm::find_if_not(users, llvm::IsaPred<func::ReturnOp>);
    if (held.isReplicated() ||
        (held.isSplit() && !isTraining && user == users.end()))
      continue;
    Operation *cause =
        held.isSplit() && user != users.end() ? *user : input.getDefiningOp();
    std::string node = graph::describeLocation(cause->getLoc());
    return llvm::createStringError(
        "microbatches cannot run one after another, as " +
        (node.empty() ? cause->getName().getStringRef() : StringRef(node)) +
        " combines the rows of the whole batch");
  }
  return llvm::Error::success();
}

/// Every rank decides for itself, so each must see all the data at once. The
/// host sets memory aside for the workers' outputs before they run.
static llvm::Error checkControlFlow(func::FuncOp model, dist::MeshAttr mesh) {
  Operation *control = graph::findControlOp(model);
  if (!control || mesh.getAxes().empty())
    return llvm::Error::success();
  if (mesh.getExtent(dist::kPipelineAxis) > 0 ||
      mesh.getExtent(dist::kMicrobatchAxis) > 0)
    return llvm::createStringError(
        "pp and microbatches do not apply to a model that branches, loops or "
        "takes a size from data, as it does at " +
        graph::describeLocation(control->getLoc()));
  for (graph::BindOp bind : model.getOps<graph::BindOp>())
    for (Value output : model.front().getTerminator()->getOperands())
      for (Size extent : graph::shapeOf(output))
        if (graph::mentions(extent, bind.getSymbol()))
          return llvm::createStringError(
              "the shape of an output depends on the data at " +
              graph::describeLocation(bind.getLoc()));
  return llvm::Error::success();
}

llvm::Expected<OwningOpRef<func::FuncOp>>
layOut(func::FuncOp model, const ParallelOptions &settings, dist::MeshAttr mesh,
       CostModel &costs) {
  bool isTraining = graph::isTraining(model);
  bool splitsSequence = settings.pinned("sp") == 1;
  int64_t tensorRanks = mesh.getExtent(dist::kTensorAxis);
  if (splitsSequence && tensorRanks == 0)
    return nothingToSplit("sp", "it works between the ranks of tp, which is 1");
  if (mesh.getExtent(dist::kExpertAxis) > 0 &&
      model.getOps<graph::RoutedMatmulOp>().empty())
    return nothingToSplit("ep", "the model routes no tokens to experts");
  if (llvm::Error error = checkControlFlow(model, mesh))
    return error;

  OwningOpRef<func::FuncOp> copy = model.clone();
  func::FuncOp function = *copy;
  if (tensorRanks > 0) {
    separateFusedProjections(function);
    eraseDeadOps(function.front());
    repeatScarceHeads(function, tensorRanks);
    letRoutersReplicate(function);
  }
  if (mesh.getExtent(dist::kContextAxis) > 0)
    sliceRowsEarly(function);
  if (splitsSequence || mesh.getExtent(dist::kContextAxis) > 0) {
    unflattenRows(function);
    eraseDeadOps(function.front());
  }

  for (StringAttr name : mesh.getAxes()) {
    if (name == dist::kPipelineAxis)
      continue;
    Axis axis = describeAxis(name, mesh, splitsSequence);
    Divided divided = shardAlong(axis, function, costs, isTraining);
    eraseDeadOps(function.front());
    if (llvm::Error error = checkPurposeIsMet(axis, divided))
      return error;
    if (name == dist::kMicrobatchAxis)
      if (auto error = checkMicrobatchesAreIndependent(function, isTraining))
        return error;
  }
  for (Operation &op : function.getOps())
    op.removeDiscardableAttr(kMayReplicateAttr);
  function.setFunctionType(
      FunctionType::get(function.getContext(), function.getArgumentTypes(),
                        function.front().getTerminator()->getOperandTypes()));
  return copy;
}

} // namespace raddle
