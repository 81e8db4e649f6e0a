// Supplies tensors in the layouts that their users want.

#include "passes/search/Resharder.h"

namespace raddle {

/// Bounds the recursion. What lies deeper is computed whole, and then sliced.
constexpr unsigned kMaxDepth = 64;

Value Resharder::reshard(Value tensor, dist::Layout layout) {
  if (dist::layoutOf(tensor.getType(), axis) == layout)
    return tensor;
  Type type = dist::withLayout(tensor.getType(), axis, layout);
  Value &result = built[{tensor, type}];
  if (!result) {
    OpBuilder b(type.getContext());
    b.setInsertionPointAfterValue(tensor);
    result = dist::ReshardOp::create(b, tensor.getLoc(), type, tensor, axis);
  }
  return result;
}

Value Resharder::rederive(Value tensor, dist::Layout layout, unsigned depth) {
  Operation *op = tensor.getDefiningOp();
  // A weight stays one operation, however many layouts it has.
  if (!op || !layout.isSplit() || depth == kMaxDepth ||
      isa<graph::WeightOp, graph::ConstantOp>(op) ||
      !dist::LayoutRules::appliesTo(op))
    return reshard(tensor, layout);
  Type type = dist::withLayout(tensor.getType(), axis, layout);
  if (Value known = built.lookup({tensor, type}))
    return known;

  dist::LayoutRules rules(op);
  std::optional<unsigned> factor = rules.factorOfResult(layout.dim);
  auto split =
      factor ? rules.split(*factor, layout.units, ranks) : std::nullopt;
  if (!split || !rules.fitsInsideOtherAxes(*split))
    return reshard(tensor, layout);

  OpBuilder b(type.getContext());
  b.setInsertionPointAfter(op);
  Operation *shard = b.clone(*op);
  shard->getResult(0).setType(type);
  for (auto [operand, wanted] :
       llvm::zip(shard->getOpOperands(), split->operands))
    operand.set(rederive(operand.get(), wanted, depth + 1));
  return built[{tensor, type}] = shard->getResult(0);
}

} // namespace raddle
