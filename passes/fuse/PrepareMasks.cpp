// Puts attention masks in the form that cuDNN takes.

#include "dialects/graph/Builder.h"
#include "dialects/graph/Positions.h"
#include "passes/fuse/LibraryCalls.h"
#include "passes/fuse/Passes.h"

#include <cmath>

namespace raddle {
#define GEN_PASS_DEF_PREPAREMASKSPASS
#include "passes/fuse/Passes.h.inc"

using namespace graph;

static std::optional<double> compareAt(CompareOp op, const Index &index) {
  Size lhs = integerAt(op.getLhs(), index), rhs = integerAt(op.getRhs(), index);
  Predicate predicate = op.getPredicate();
  if (!lhs || !rhs || predicate == Predicate::Eq || predicate == Predicate::Ne)
    return std::nullopt;
  Size margin = predicate == Predicate::Lt || predicate == Predicate::Le
                    ? rhs - lhs
                    : lhs - rhs;
  if (predicate == Predicate::Lt || predicate == Predicate::Gt)
    margin = margin - 1;
  if (provablyNonNegative(margin))
    return 1;
  return provablyNonNegative(-margin - 1) ? std::optional(0.0) : std::nullopt;
}

/// The element, if it is the same for all values of the symbols in `index`.
static std::optional<double> valueAt(Value tensor, Index index) {
  tensor = behindViews(tensor, index);
  if (auto compare = tensor.getDefiningOp<CompareOp>())
    return compareAt(compare, index);
  if (auto select = tensor.getDefiningOp<SelectOp>()) {
    std::optional<double> holds = valueAt(select.getCondition(), index);
    return holds
               ? valueAt(*holds != 0 ? select.getOnTrue() : select.getOnFalse(),
                         index)
               : std::nullopt;
  }
  auto both = tensor.getDefiningOp<BinaryOp>();
  if (!both || both.getKind() != BinaryKind::And ||
      !elementTypeOf(both).isInteger(1))
    return splatValue(tensor);
  std::optional<double> lhs = valueAt(both.getLhs(), index),
                        rhs = valueAt(both.getRhs(), index);
  if (lhs == 0.0 || rhs == 0.0)
    return 0;
  return lhs ? rhs : std::nullopt;
}

static void markIfCausal(AttentionOp op) {
  Index any = library::anyPosition(shapeOf(op.getBias()));
  Size gap = symbolSize(op.getContext(), "$gap");
  if (valueAt(op.getBias(), {any[0], any[1], any[2], any[2] + gap + 1}) !=
      -INFINITY)
    return;
  bool isOnlyCausal =
      valueAt(op.getBias(), {any[0], any[1], any[3] + gap, any[3]}) == 0.0;
  op->setAttr(library::kCausalAttr,
              BoolAttr::get(op.getContext(), isOnlyCausal));
}

static bool mayBeInfinite(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (op && (op->hasTrait<View>() || isa<SelectOp>(op)))
    return llvm::any_of(op->getOperands().take_back(2), mayBeInfinite);
  std::optional<double> value = splatValue(tensor);
  return !value || std::isinf(*value);
}

static void makeBiasFinite(AttentionOp op) {
  // Low enough to hide a key, and far from overflow when cuDNN scales it.
  double hidden = elementTypeOf(op).isF16() ? -65504 : -1e30;
  graph::Builder b(op.getLoc(), op);
  Value bias = op.getBias();
  Value never = b.splatLike(bias, -INFINITY);
  Value finite =
      b.select(b.compare(Predicate::Eq, bias, never), b.splatLike(bias, hidden),
               b.binary(BinaryKind::Max, bias, b.splatLike(bias, hidden / 2)));
  op.getBiasMutable().set(finite);
  if (!mayBeInfinite(bias))
    return;

  b.setInsertionPointAfter(op);
  if (auto broadcast = bias.getDefiningOp<BroadcastOp>())
    bias = broadcast.getInput();
  Value top = b.swapDims(b.reduce(ReduceKind::Max, bias, 3), 1, 2);
  Value isMasked = b.compare(Predicate::Eq, top, b.splatLike(top, -INFINITY));
  Value restored = b.select(
      isMasked, b.splatLike(op, op.getZeroesMaskedRows() ? 0 : NAN), op);
  op.getResult().replaceAllUsesExcept(restored, restored.getDefiningOp());
}

namespace {
struct PrepareMasks : impl::PrepareMasksPassBase<PrepareMasks> {
  void runOnOperation() override {
    for (AttentionOp op : getOperation().getOps<AttentionOp>()) {
      if (!library::fitsCudnn(op))
        continue;
      markIfCausal(op);
      if (!library::isImplied(op.getBiasMutable()))
        makeBiasFinite(op);
    }
  }
};
} // namespace
} // namespace raddle
