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
  for (int64_t extent : getExtents())
    devices *= extent;
  return devices;
}

LogicalResult MeshAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<StringAttr> axes,
                               ArrayRef<int64_t> extents) {
  for (auto [axis, extent] : llvm::zip_equal(axes, extents)) {
    if (llvm::count(axes, axis) > 1)
      return emitError() << "the mesh has two axes named " << axis;
    if (extent < 1)
      return emitError() << "mesh axis " << axis << " has " << extent
                         << " ranks, and needs at least 1";
  }
  return success();
}

Attribute MeshAttr::parse(AsmParser &parser, Type) {
  SmallVector<StringAttr> axes;
  SmallVector<int64_t> extents;
  auto parseAxis = [&]() -> ParseResult {
    StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual() ||
        parser.parseInteger(extents.emplace_back()))
      return failure();
    axes.push_back(StringAttr::get(parser.getContext(), name));
    return success();
  };
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseAxis))
    return {};
  return parser.getChecked<MeshAttr>(start, parser.getContext(), ArrayRef(axes),
                                     ArrayRef(extents));
}

void MeshAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getAxes(), printer, [&](StringAttr axis) {
    printer << axis.getValue() << " = " << getExtent(axis);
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

Shard shardOf(MeshAttr mesh, graph::SplitAttr split, Size wholeExtent) {
  Size units = split.getUnits();
  int64_t ranks = mesh.getExtent(split.getAxis());
  Size unitExtent = *graph::exactDiv(wholeExtent, units);
  Size each = graph::ceilDiv(units, ranks);
  Size first = coordinate(mesh, split.getAxis()) * each;
  Size count = each;
  if (each * ranks != units) {
    first = graph::minOf(first, units);
    count = graph::minOf(each, units - first);
  }
  return {first * unitExtent, count * unitExtent, each * unitExtent};
}

graph::TensorType localType(MeshAttr mesh, graph::TensorType type) {
  Shape shape(type.getShape());
  for (graph::SplitAttr split : type.getSplits())
    shape[split.getDim()] = shardOf(mesh, split, shape[split.getDim()]).extent;
  return graph::TensorType::get(shape, type.getElementType());
}

} // namespace raddle::dist
