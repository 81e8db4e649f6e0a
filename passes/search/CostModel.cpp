// Predicts how long operations and changes of layout take.

#include "passes/search/CostModel.h"

#include "llvm/ADT/MapVector.h"

#include <cmath>

namespace raddle {

double CostModel::evaluate(Size size) {
  auto [entry, isNew] = exampleSizes.try_emplace(size);
  if (isNew)
    entry->second = static_cast<double>(graph::evaluateExample(size, module));
  return entry->second;
}

double CostModel::shareOf(graph::SplitAttr split) {
  double units = std::max(evaluate(split.getUnits()), 1.0);
  auto ranks = static_cast<double>(mesh.getExtent(split.getAxis()));
  return std::ceil(units / ranks) / units;
}

double CostModel::localBytes(Type tensor) {
  auto type = cast<graph::TensorType>(tensor);
  auto bytes = static_cast<double>(type.getElementBytes());
  for (Size extent : type.getShape())
    bytes *= evaluate(extent);
  for (graph::SplitAttr split : type.getSplits())
    bytes *= shareOf(split);
  return bytes;
}

double CostModel::readSeconds(Type tensor) {
  return localBytes(tensor) / hardware.memoryBytesPerSecond;
}

double CostModel::opSeconds(Operation *op, const graph::Signature &signature,
                            TypeRange operands, Type result,
                            const Roles &roles) {
  llvm::SmallMapVector<StringAttr, double, 2> shares;
  for (TypeRange types : {operands, TypeRange(ArrayRef(result))})
    for (Type type : types)
      for (graph::SplitAttr split : cast<graph::TensorType>(type).getSplits())
        shares[split.getAxis()] = shareOf(split);
  auto flops = static_cast<double>(signature.flopsPerPoint);
  for (const graph::Factor &factor : signature.factors)
    flops *= factor.isCounted ? evaluate(factor.extent) : 1;
  for (auto [axis, share] : shares)
    flops *= share;

  // Fusion keeps these operations, and every cheap operand, out of memory.
  bool isFused =
      op->hasTrait<graph::Pointwise>() || op->hasTrait<graph::View>();
  double memorySeconds = isFused ? 0 : readSeconds(result);
  for (auto [operand, type] : llvm::zip(op->getOperands(), operands)) {
    Role role = roles.of(operand);
    if (role == Role::Cheap || (role == Role::Computed && isFused))
      continue;
    // A look-up reads no more than it gives.
    memorySeconds += isa<graph::GatherOp>(op)
                         ? std::min(readSeconds(type), readSeconds(result))
                         : readSeconds(type);
  }
  return flops / hardware.flopsPerSecond + memorySeconds;
}

double CostModel::reshardSeconds(Type from, Type to, StringAttr axis) {
  dist::Layout before = dist::layoutOf(from, axis);
  dist::Layout after = dist::layoutOf(to, axis);
  if (before == after)
    return 0;
  Type whole = dist::withLayout(from, axis, {});
  double zeroingSeconds = after.isPartial() ? readSeconds(whole) : 0;
  if (before.isReplicated())
    return zeroingSeconds;

  // A ring sends all but one rank's part to gather or to scatter, and an
  // all-reduce does both.
  bool scatters = before.isPartial() && after.isSplit();
  double rounds = before.isPartial() && !scatters ? 2 : 1;
  auto ranks = static_cast<double>(mesh.getExtent(axis));
  double sentBytes = rounds * localBytes(whole) * (ranks - 1) / ranks;
  return hardware.linkLatencySeconds * std::ceil(std::log2(ranks)) +
         sentBytes / hardware.linkBytesPerSecond + readSeconds(from) +
         readSeconds(scatters ? to : whole) + zeroingSeconds;
}

Prediction CostModel::predict(func::FuncOp function) {
  Roles roles(function);
  Prediction prediction;
  for (Operation &op : function.getOps()) {
    if (auto reshard = dyn_cast<dist::ReshardOp>(op))
      prediction.communicationSeconds +=
          reshardSeconds(reshard.getInput().getType(), reshard.getType(),
                         reshard.getAxisAttr());
    else if (roles.of(&op) == Role::Computed)
      prediction.computeSeconds +=
          opSeconds(&op, dist::LayoutRules(&op).getSignature(),
                    op.getOperandTypes(), op.getResult(0).getType(), roles);
  }
  return prediction;
}

} // namespace raddle
