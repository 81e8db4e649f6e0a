// Follows an operand back to its weights.

#include "passes/quantize/WeightUses.h"

#include "dialects/graph/RoutingOps.h"
#include "passes/schedule/StoredValues.h"

namespace raddle::quantize {

static bool collectWeights(Value tensor,
                           SmallVectorImpl<graph::WeightOp> &weights) {
  Operation *op = tensor.getDefiningOp();
  if (!op || !isa<FloatType>(graph::elementTypeOf(tensor)))
    return false;
  if (auto weight = dyn_cast<graph::WeightOp>(op)) {
    weights.push_back(weight);
    return true;
  }
  return (isa<graph::CastOp>(op) || schedule::fitsRecipe(op)) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return collectWeights(operand, weights);
         });
}

std::optional<WeightUse> findWeightUse(Operation *op) {
  WeightUse use;
  if (isa<graph::MatmulOp, graph::RoutedMatmulOp, graph::GroupedMatmulOp>(op))
    use.operand = op->getOperand(1);
  else if (auto gather = dyn_cast<graph::GatherOp>(op);
           gather && gather.getDim() == 0 && gather.getIndices().size() == 1 &&
           graph::shapeOf(gather.getSource()).size() == 2)
    use = {gather.getSource(), /*isLookup=*/true};
  if (!use.operand || graph::elementTypeOf(use.operand).isF64() ||
      !collectWeights(use.operand, use.weights))
    return std::nullopt;
  return use;
}

} // namespace raddle::quantize
