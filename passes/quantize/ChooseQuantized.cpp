// Marks the weights that will be stored in a few bits.

#include "dialects/graph/RoutingOps.h"
#include "passes/quantize/Marks.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/WeightUses.h"

namespace raddle {
#define GEN_PASS_DEF_CHOOSEQUANTIZEDPASS
#include "passes/quantize/Passes.h.inc"

using namespace quantize;

/// With so many columns for each row, as the last layer of a language model
/// has, ranges cost next to nothing.
constexpr int64_t kWideRatio = 8;

/// The last products before each sort. A little error in one of those would
/// pick another expert.
static DenseSet<Operation *> findRouters(Block &body) {
  DenseSet<Operation *> steering, routers;
  for (Operation &op : llvm::reverse(body)) {
    if (!isa<graph::ArgsortOp>(op) && !steering.contains(&op))
      continue;
    if (isa<graph::MatmulOp>(op))
      routers.insert(&op);
    else
      for (Value operand : op.getOperands())
        steering.insert(operand.getDefiningOp());
  }
  return routers;
}

namespace {
struct Uses {
  bool isLookedUp = false, isMultiplied = false, isWide = false;
};

struct ChooseQuantized : impl::ChooseQuantizedPassBase<ChooseQuantized> {
  using Base::Base;

  static llvm::MapVector<graph::WeightOp, Uses> findUses(Block &body) {
    llvm::MapVector<graph::WeightOp, Uses> found;
    DenseSet<Operation *> routers = findRouters(body);
    for (Operation &op : body) {
      std::optional<WeightUse> use = findWeightUse(&op);
      if (!use || routers.contains(&op))
        continue;
      graph::TensorType type = graph::typeOf(use->operand);
      int64_t rows = type.getDim(-2).asConstant().value_or(0);
      int64_t columns = type.getDim(-1).asConstant().value_or(0);
      if (rows < format::kGroupDepth ||
          columns < format::QuantizedBlock::kColumns)
        continue;
      for (graph::WeightOp weight : use->weights) {
        Uses &uses = found[weight];
        (use->isLookup ? uses.isLookedUp : uses.isMultiplied) = true;
        uses.isWide |= type.getRank() == 2 && columns / rows >= kWideRatio;
      }
    }
    return found;
  }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!format::QuantizedBlock{bits}.isValid()) {
      function.emitError("weights are quantised to 4 or 8 bits, not ")
          << int64_t(bits);
      return signalPassFailure();
    }
    if (function.isExternal())
      return;
    auto found = findUses(function.front());
    if (found.empty())
      emitWarning(function->getParentOp()->getLoc(),
                  "--quantize changes nothing: no weight of 32 x 32 or more is "
                  "the right side of a matrix product, or an embedding table");
    mlir::Builder b(&getContext());
    for (auto &[weight, uses] : found) {
      weight->setAttr(kBitsAttr,
                      b.getI64IntegerAttr(uses.isMultiplied ? bits : 8));
      if (uses.isMultiplied && (uses.isLookedUp || uses.isWide))
        weight->setAttr(kRangedAttr, b.getUnitAttr());
    }
  }
};
} // namespace
} // namespace raddle
