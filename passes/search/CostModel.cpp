// Predicts how long operations and changes of layout take.

#include "passes/search/CostModel.h"

#include "dialects/graph/Generation.h"
#include "dialects/graph/RoutingOps.h"
#include "passes/simulate/Kernels.h"

#include "llvm/ADT/MapVector.h"

#include <cmath>

namespace raddle {

CostModel::CostModel(ModuleOp module, dist::MeshAttr mesh,
                     const cluster::NodeType &nodes)
    : amounts(module), mesh(mesh), device(nodes.device) {
  int64_t stride = 1;
  for (StringAttr axis : llvm::reverse(mesh.getAxes())) {
    groups[axis] = simulate::Group(nodes, mesh.getExtent(axis), stride);
    stride *= mesh.getExtent(axis);
  }
}

double CostModel::shareOf(graph::SplitAttr split) {
  double units = std::max(amounts.evaluate(split.getUnits()), 1.0);
  auto ranks = static_cast<double>(mesh.getExtent(split.getAxis()));
  return std::ceil(units / ranks) / units;
}

double CostModel::localBytes(Type tensor) {
  auto type = cast<graph::TensorType>(tensor);
  auto bytes = static_cast<double>(type.getElementBytes());
  for (Size extent : type.getShape())
    bytes *= amounts.evaluate(extent);
  for (graph::SplitAttr split : type.getSplits())
    bytes *= shareOf(split);
  return bytes;
}

double CostModel::readSeconds(Type tensor) {
  return simulate::memorySeconds(device, localBytes(tensor));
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
    flops *= factor.isCounted ? amounts.evaluate(factor.extent) : 1;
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
  auto elementBytes = double(cast<graph::TensorType>(result).getElementBytes());
  // Only products have faster instructions for narrow floats.
  bool isProduct = isa<graph::MatmulOp, graph::RoutedMatmulOp, graph::ConvOp,
                       graph::AttentionOp, graph::CachedAttentionOp>(op);
  const cluster::MatrixRate &rate =
      isProduct ? simulate::matrixRate(device, std::max(elementBytes, 2.0))
                : device.f32;
  return flops / rate.sustained + memorySeconds;
}

double CostModel::reshardSeconds(Type from, Type to, StringAttr axis) {
  dist::Layout before = dist::layoutOf(from, axis);
  dist::Layout after = dist::layoutOf(to, axis);
  if (before == after)
    return 0;
  Type whole = dist::withLayout(from, axis, {});
  double zeroingSeconds = after.isPartial() ? readSeconds(whole) : 0;
  std::optional<simulate::Collective> kind = collectiveBetween(before, after);
  if (!kind)
    return zeroingSeconds;
  bool scatters = kind == simulate::Collective::ReduceScatter;
  return groups.at(axis).seconds(*kind, localBytes(whole)) + readSeconds(from) +
         readSeconds(scatters ? to : whole) + zeroingSeconds;
}

} // namespace raddle
