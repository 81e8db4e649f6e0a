// The mesh of devices, and the sizes that depend on a rank's place in it.

#include "dialects/dist/Mesh.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectImplementation.h"

namespace raddle::dist {

int64_t MeshAttr::getExtent(StringRef axis) const {
  for (auto [name, extent] : llvm::zip(getAxes(), getExtents()))
    if (name == axis)
      return extent;
  return 0;
}

int64_t MeshAttr::getNumDevices() const {
  int64_t devices = 1;
  for (int64_t extent : getDeviceMesh().getExtents())
    devices *= extent;
  return devices;
}

MeshAttr MeshAttr::getDeviceMesh() const {
  size_t skipped = getExtent(kMicrobatchAxis) > 0 ? 1 : 0;
  return get(getContext(), getAxes().drop_front(skipped),
             getExtents().drop_front(skipped), getShares());
}

LogicalResult MeshAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<StringAttr> axes,
                               ArrayRef<int64_t> extents,
                               ArrayRef<BatchShare> shares) {
  int64_t unsharedRanks = 0;
  for (auto [axis, extent] : llvm::zip_equal(axes, extents)) {
    if (axis == kMicrobatchAxis && axis != axes.front())
      return emitError() << "mesh axis " << axis << " must come first";
    if (axis == kDataAxis)
      unsharedRanks = extent;
    if (llvm::count(axes, axis) > 1)
      return emitError() << "the mesh has two axes named " << axis;
    if (extent < 1)
      return emitError() << "mesh axis " << axis << " has " << extent
                         << " ranks, and needs at least 1";
  }
  for (BatchShare share : shares) {
    if (share.ranks < 1 || share.weight < 1)
      return emitError() << "a share needs a rank and a weight of at least 1";
    unsharedRanks -= share.ranks;
  }
  if (!shares.empty() && unsharedRanks != 0)
    return emitError() << "the shares must cover the ranks along " << kDataAxis;
  return success();
}

Attribute MeshAttr::parse(AsmParser &parser, Type) {
  SmallVector<StringAttr> axes;
  SmallVector<int64_t> extents;
  SmallVector<BatchShare> shares;
  auto parseShare = [&]() -> ParseResult {
    BatchShare &share = shares.emplace_back();
    return failure(parser.parseInteger(share.ranks) ||
                   parser.parseKeyword("of") ||
                   parser.parseInteger(share.weight));
  };
  auto parseAxis = [&]() -> ParseResult {
    StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual() ||
        parser.parseInteger(extents.emplace_back()))
      return failure();
    axes.push_back(StringAttr::get(parser.getContext(), name));
    if (name != kDataAxis)
      return success();
    return parser.parseCommaSeparatedList(AsmParser::Delimiter::OptionalParen,
                                          parseShare);
  };
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseAxis))
    return {};
  return parser.getChecked<MeshAttr>(start, parser.getContext(), ArrayRef(axes),
                                     ArrayRef(extents), ArrayRef(shares));
}

void MeshAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getAxes(), printer, [&](StringAttr axis) {
    printer << axis.getValue() << " = " << getExtent(axis);
    if (axis != kDataAxis || getShares().empty())
      return;
    printer << " (";
    llvm::interleaveComma(getShares(), printer, [&](BatchShare share) {
      printer << share.ranks << " of " << share.weight;
    });
    printer << ')';
  });
  printer << '>';
}

MeshAttr getMesh(Operation *op) {
  auto module =
      isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  return module ? module->getAttrOfType<MeshAttr>(kMeshAttr) : nullptr;
}

Size coordinate(MeshAttr mesh, StringRef axis) {
  return graph::indexSize(
      "rank_" + axis,
      graph::constantSize(mesh.getContext(), mesh.getExtent(axis)));
}

std::optional<unsigned> axisOfCoordinate(MeshAttr mesh, Size symbol) {
  if (mesh)
    for (auto [position, axis] : llvm::enumerate(mesh.getAxes()))
      if (coordinate(mesh, axis) == symbol)
        return position;
  return std::nullopt;
}

/// A rank's run of `units`, when each in turn takes as many as the first.
static Shard dealEqually(Size units, Size rank, int64_t ranks) {
  Size each = graph::ceilDiv(units, ranks);
  if (each * ranks == units)
    return {rank * each, each, each};
  Size first = graph::minOf(rank * each, units);
  return {first, graph::minOf(each, units - first), each};
}

/// A rank's run of `units`, which starts after the part that is due to the
/// ranks before it, rounded to the nearest unit.
static Shard dealInProportion(Size units, Size rank,
                              ArrayRef<BatchShare> shares) {
  auto startOf = [&](Size position) {
    Size weightBefore = graph::constantSize(units.getContext(), 0);
    int64_t total = 0, firstRank = 0;
    for (BatchShare share : shares) {
      Size ranksBefore =
          graph::minOf(graph::maxOf(position - firstRank, 0), share.ranks);
      weightBefore = weightBefore + ranksBefore * share.weight;
      firstRank += share.ranks;
      total += share.ranks * share.weight;
    }
    return graph::floorDiv(units * weightBefore + total / 2, total);
  };
  Size start = startOf(rank);
  return {start, startOf(rank + 1) - start, {}};
}

/// A rank's shard of the `extent` that outer axes leave of a dimension.
static Shard deal(MeshAttr mesh, graph::TensorType type, graph::SplitAttr split,
                  Size extent) {
  Size unit = *graph::exactDiv(type.getDim(split.getDim()), split.getUnits());
  std::optional<Size> units = graph::exactDiv(extent, unit);
  if (!units)
    throw graph::BuildError("the extent " + extent.str() +
                            " is not made of units of " + unit.str());
  StringRef axis = split.getAxis();
  Size rank = coordinate(mesh, axis);
  Shard run = axis == kDataAxis && !mesh.getShares().empty()
                  ? dealInProportion(*units, rank, mesh.getShares())
                  : dealEqually(*units, rank, mesh.getExtent(axis));
  return {run.start * unit, run.extent * unit,
          run.stride ? run.stride * unit : nullptr};
}

Shard shardOf(MeshAttr mesh, graph::TensorType type, StringRef axis) {
  Shape shape(type.getShape());
  for (graph::SplitAttr split : type.getSplits()) {
    Shard shard = deal(mesh, type, split, shape[split.getDim()]);
    if (split.getAxis() == axis)
      return shard;
    shape[split.getDim()] = shard.extent;
  }
  throw graph::BuildError("the tensor is not split over " + axis);
}

graph::TensorType localType(MeshAttr mesh, graph::TensorType type) {
  Shape shape(type.getShape());
  for (graph::SplitAttr split : type.getSplits())
    shape[split.getDim()] =
        deal(mesh, type, split, shape[split.getDim()]).extent;
  return graph::TensorType::get(shape, type.getElementType());
}

} // namespace raddle::dist
