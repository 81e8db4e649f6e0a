// Counts from the types and signatures of a kernel's operations.

#include "passes/emit/Work.h"

#include "dialects/graph/Generation.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/TrainingOps.h"
#include "dialects/plan/QuantizedOps.h"
#include "runtime/format/QuantizedBlock.h"

namespace raddle::emit {
using namespace graph;

/// Null unless `op` multiplies matrices.
static Size flopsOfProduct(Operation *op) {
  if (isa<MatmulOp, GroupedMatmulOp, GroupedOuterOp, AttentionOp>(op))
    return cast<FactoredOpInterface>(op).getSignature().flops(op->getContext());
  if (auto quantized = dyn_cast<plan::QuantizedMatmulOp>(op))
    return quantized.getType().getNumElements() *
           typeOf(quantized.getBlocks()).getDim(-2) * (2 * format::kGroupDepth);
  // It has five products of the size of the forward pass's two.
  if (auto gradient = dyn_cast<AttentionGradientOp>(op))
    return typeOf(gradient.getQuery()).getNumElements() *
           shapeOf(gradient.getKey())[1] * 10;
  return {};
}

static Size countFlops(plan::KernelOp kernel) {
  Size total = constantSize(kernel.getContext(), 0);
  for (Operation &op : kernel.getOps()) {
    if (Size product = flopsOfProduct(&op))
      return product;
    if (auto factored = dyn_cast<FactoredOpInterface>(op))
      total = total + factored.getSignature().flops(kernel.getContext());
  }
  return total;
}

/// A slice or a gather reads only a part of its input.
static Size countElementsRead(Value tensor) {
  Size whole = typeOf(tensor).getNumElements();
  if (!tensor.hasOneUse() || tensor.use_begin()->getOperandNumber() != 0)
    return whole;
  Operation *user = *tensor.user_begin();
  if (isa<ReshapeOp, TransposeOp, SliceOp, CastOp>(user))
    return countElementsRead(user->getResult(0));
  if (isa<GatherOp>(user))
    return minOf(whole, typeOf(user->getResult(0)).getNumElements());
  return whole;
}

Work countWork(plan::KernelOp kernel) {
  Size bytes = constantSize(kernel.getContext(), 0);
  auto add = [&](Value tensor, Size elements) {
    if (!isCache(typeOf(tensor)))
      bytes = bytes + elements * typeOf(tensor).getElementBytes();
  };
  for (Value argument : kernel->getRegion(0).getArguments())
    add(argument, countElementsRead(argument));
  for (Value result : kernel.getYielded())
    add(result, typeOf(result).getNumElements());
  return {countFlops(kernel), bytes};
}

} // namespace raddle::emit
