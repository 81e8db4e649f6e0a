// Checks every operation's layouts against its signature.

#include "dialects/dist/Layout.h"
#include "dialects/graph/Training.h"
#include "passes/partition/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {
#define GEN_PASS_DEF_VERIFYSHARDINGPASS
#include "passes/partition/Passes.h.inc"

using dist::Layout;
using dist::OpLayout;

static bool isReplicated(Type type) {
  auto tensor = dyn_cast<graph::TensorType>(type);
  return !tensor || tensor.isReplicated();
}

/// The legal layout that `actual` is meant to be, judged by its first split.
static OpLayout closestLegalLayout(const dist::LayoutRules &rules,
                                   const OpLayout &actual, int64_t ranks) {
  auto split = [&](std::optional<unsigned> factor, Size units) {
    auto layout = factor ? rules.split(*factor, units, ranks) : std::nullopt;
    return layout.value_or(rules.replicate());
  };
  for (auto [index, operand] : llvm::enumerate(actual.operands))
    if (operand.isSplit())
      return split(rules.factorOfOperand(index, operand.dim), operand.units);
  if (actual.result.isSplit())
    return split(rules.factorOfResult(actual.result.dim), actual.result.units);
  for (const OpLayout &layout : rules.passPartialSums())
    if (layout.operands == actual.operands)
      return layout;
  return rules.replicate();
}

static LogicalResult verifyAlong(Operation *op, const dist::LayoutRules &rules,
                                 StringAttr axis, int64_t ranks) {
  OpLayout actual{{}, dist::layoutOf(op->getResult(0).getType(), axis)};
  for (Type type : op->getOperandTypes())
    actual.operands.push_back(dist::layoutOf(type, axis));
  OpLayout legal = closestLegalLayout(rules, actual, ranks);

  auto compare = [&](const Twine &tensor, Layout found, Layout wanted) {
    if (found == wanted)
      return success();
    return LogicalResult(op->emitOpError()
                         << tensor << " is " << found.str() << " over " << axis
                         << ", but must be " << wanted.str());
  };
  for (auto [index, operand] : llvm::enumerate(actual.operands))
    if (failed(
            compare("operand " + Twine(index), operand, legal.operands[index])))
      return failure();
  return compare("result", actual.result, legal.result);
}

static LogicalResult verifyAxesExist(Operation *op, dist::MeshAttr mesh) {
  graph::TensorType type = graph::typeOf(op->getResult(0));
  SmallVector<StringAttr> axes;
  for (graph::SplitAttr split : type.getSplits())
    axes.push_back(split.getAxis());
  for (graph::PartialAttr partial : type.getPartials())
    axes.push_back(partial.getAxis());
  for (StringAttr axis : axes)
    if (!mesh || mesh.getExtent(axis) == 0)
      return op->emitOpError()
             << "is sharded over " << axis << ", which the module's "
             << dist::kMeshAttr << " lacks";
  return success();
}

/// Each rank and each microbatch must hold a term of the loss, so that it
/// counts once.
static LogicalResult verifyLossIsInTerms(Operation *op, dist::MeshAttr mesh) {
  for (StringAttr axis : mesh.getAxes()) {
    Layout layout =
        dist::layoutOf(op->getOperand(graph::kLossResult).getType(), axis);
    if (axis != dist::kPipelineAxis && layout.kind != Layout::PartialSum)
      return op->emitOpError()
             << "gives a loss that is " << layout.str() << " over " << axis
             << ", but must be a partial sum";
  }
  return success();
}

static LogicalResult verifySharding(Operation *op, dist::MeshAttr mesh) {
  ValueRange operands = op->getOperands();
  if (mesh && isa<func::ReturnOp>(op) && graph::isTraining(op) &&
      !operands.empty()) {
    if (failed(verifyLossIsInTerms(op, mesh)))
      return failure();
    operands = operands.drop_front(graph::kLossResult + 1);
  }
  if (llvm::all_of(operands.getTypes(), isReplicated) &&
      llvm::all_of(op->getResultTypes(), isReplicated))
    return success();
  if (!dist::LayoutRules::appliesTo(op))
    return op->emitOpError("takes only replicated tensors; reduce or gather "
                           "its operands first");
  if (failed(verifyAxesExist(op, mesh)))
    return failure();

  dist::LayoutRules rules(op);
  for (auto [axis, ranks] : llvm::zip(mesh.getAxes(), mesh.getExtents())) {
    // A dist operation's own verifier covers the axis that it changes.
    bool changesAxis =
        isa<dist::DistDialect>(op->getDialect()) && op->getAttr("axis") == axis;
    if (!changesAxis && failed(verifyAlong(op, rules, axis, ranks)))
      return failure();
  }
  return success();
}

namespace {
struct VerifySharding : impl::VerifyShardingPassBase<VerifySharding> {
  void runOnOperation() override {
    dist::MeshAttr mesh = dist::getMesh(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!llvm::all_of(function.getArgumentTypes(), isReplicated)) {
        function.emitOpError("takes only replicated inputs");
        return signalPassFailure();
      }
      for (Operation &op : function.getOps())
        if (failed(verifySharding(&op, mesh)))
          return signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace raddle
