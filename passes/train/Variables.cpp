// Declares variables, and moves tensors between a weight and its ZeRO shards.

#include "passes/train/Variables.h"

#include "dialects/dist/Mesh.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::train {

Place Place::of(plan::VariableOp variable) {
  return {*variable.getTensor(), Shape(variable.getStart().getAsRange<Size>()),
          Shape(variable.getType().getShape()),
          SmallVector<StringRef>(
              variable.getReplicaAxes().getAsValueRange<StringAttr>())};
}

SmallVector<StringRef> deviceAxes(ModuleOp module) {
  SmallVector<StringRef> axes;
  if (dist::MeshAttr mesh = dist::getMesh(module))
    for (StringAttr axis : mesh.getAxes())
      if (axis != dist::kMicrobatchAxis)
        axes.push_back(axis);
  return axes;
}

int64_t zeroLevel(ModuleOp module) {
  auto settings = module->getAttrOfType<DictionaryAttr>(dist::kParallelAttr);
  auto level = settings ? settings.getAs<IntegerAttr>("zero") : nullptr;
  return level ? level.getInt() : 0;
}

/// The dimension whose largest share is the smallest part of it. The first wins
/// a tie, since its shards are contiguous.
static int64_t evenestDim(ArrayRef<Size> shape, int64_t ranks,
                          ModuleOp module) {
  auto largestShare = [&](Size size) {
    int64_t extent = std::max<int64_t>(graph::evaluateExample(size, module), 1);
    return double(llvm::divideCeilSigned(extent, ranks)) / double(extent);
  };
  constexpr double kTolerableImbalance = 1.01;
  int64_t best = 0;
  for (int64_t dim = 1; dim < std::ssize(shape); ++dim)
    if (largestShare(shape[dim]) * kTolerableImbalance <
        largestShare(shape[best]))
      best = dim;
  return best;
}

SmallVector<ShardStep, 1> shardOverReplicas(const Place &place,
                                            ModuleOp module) {
  SmallVector<ShardStep, 1> steps;
  dist::MeshAttr mesh = dist::getMesh(module);
  Place whole = place;
  for (StringRef axis : {dist::kDataAxis, dist::kExpertAxis}) {
    if (whole.shape.empty() || !llvm::is_contained(whole.replicaAxes, axis))
      continue;
    int64_t ranks = mesh.getExtent(axis);
    int64_t dim = evenestDim(whole.shape, ranks, module);
    Size extent = whole.shape[dim], each = ceilDiv(extent, ranks);
    Size first = dist::coordinate(mesh, axis) * each;
    bool isEven = each * ranks == extent;
    if (!isEven)
      first = minOf(first, extent);
    Place part = whole;
    part.start[dim] = whole.start[dim] + first;
    part.shape[dim] = isEven ? each : minOf(each, extent - first);
    llvm::erase(part.replicaAxes, axis);
    steps.push_back({axis, dim, each, whole, part});
    whole = part;
  }
  return steps;
}

static plan::CollectiveOp exchange(graph::Builder &b, plan::CollectiveKind kind,
                                   Value input, StringRef axis,
                                   ArrayRef<Size> shape) {
  return plan::CollectiveOp::create(
      b, graph::TensorType::get(shape, graph::elementTypeOf(input)), kind,
      input, /*counts=*/Value(), axis, /*isMax=*/false, /*lastOnly=*/false,
      /*dim=*/IntegerAttr(), /*partExtent=*/Size());
}

static plan::CollectiveOp inParts(plan::CollectiveOp op,
                                  const ShardStep &step) {
  op.setDim(step.dim);
  op.setPartExtentAttr(step.partExtent);
  return op;
}

Value gather(graph::Builder &b, Value part, ArrayRef<ShardStep> steps) {
  for (const ShardStep &step : llvm::reverse(steps))
    part = inParts(exchange(b, plan::CollectiveKind::AllGather, part, step.axis,
                            step.whole.shape),
                   step);
  return part;
}

plan::CollectiveOp scatterSum(graph::Builder &b, Value whole,
                              const ShardStep &step) {
  return inParts(exchange(b, plan::CollectiveKind::ReduceScatter, whole,
                          step.axis, step.part.shape),
                 step);
}

plan::CollectiveOp sumOver(graph::Builder &b, Value tensor, StringRef axis) {
  return exchange(b, plan::CollectiveKind::AllReduce, tensor, axis,
                  graph::shapeOf(tensor));
}

Variables::Variables(ModuleOp module)
    : symbols(module), b(symbols.lookup("main")) {}

plan::VariableOp Variables::addTemporary(const Twine &name,
                                         graph::TensorType type) {
  auto variable = plan::VariableOp::create(
      b, symbols.getOp()->getLoc(), b.getStringAttr(name),
      plan::VariableKindAttr::get(b.getContext(),
                                  plan::VariableKind::Temporary),
      TypeAttr::get(type), /*tensor=*/nullptr, /*start=*/nullptr,
      /*replicaAxes=*/nullptr, /*trains=*/nullptr);
  symbols.insert(variable); // Renames it if the name is taken.
  return variable;
}

plan::VariableOp Variables::add(const Twine &name, plan::VariableKind kind,
                                const Place &place, Type elementType) {
  plan::VariableOp variable =
      addTemporary(name, graph::TensorType::get(place.shape, elementType));
  variable.setKind(kind);
  variable.setTensor(place.tensor);
  variable.setStartAttr(
      b.getArrayAttr(llvm::to_vector_of<Attribute>(place.start)));
  variable.setReplicaAxesAttr(b.getStrArrayAttr(place.replicaAxes));
  return variable;
}

plan::VariableOp Variables::masterOf(plan::VariableOp variable) const {
  auto name = variable->getAttrOfType<FlatSymbolRefAttr>(kMasterAttr);
  return name ? (*this)[name.getValue()] : nullptr;
}

Value read(graph::Builder &b, plan::VariableOp variable) {
  return plan::ReadOp::create(b, variable.getType(), variable.getName());
}

plan::WriteOp write(graph::Builder &b, plan::VariableOp variable, Value value) {
  return plan::WriteOp::create(b, variable.getName(), value);
}

} // namespace raddle::train
