// The tensor type's syntax, verifier and queries.

#include "dialects/graph/Size.h"

#include "mlir/IR/DialectImplementation.h"

namespace raddle::graph {

bool isElementType(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isUnsignedInteger(8) ||
           (integer.isSignless() &&
            llvm::is_contained({1U, 8U, 16U, 32U, 64U}, integer.getWidth()));
  return type.isF16() || type.isBF16() || type.isF32() || type.isF64();
}

Size TensorType::getNumElements() const {
  return product(getContext(), getShape());
}

std::optional<SmallVector<int64_t>> TensorType::getStaticShape() const {
  SmallVector<int64_t> extents;
  for (Size extent : getShape()) {
    if (!extent.asConstant())
      return std::nullopt;
    extents.push_back(extent.getValue());
  }
  return extents;
}

int64_t TensorType::getElementBytes() const {
  return llvm::divideCeil(getElementType().getIntOrFloatBitWidth(), 8);
}

LogicalResult TensorType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<Size> shape, Type elementType,
                                 ArrayRef<SplitAttr> splits,
                                 ArrayRef<PartialAttr> partials) {
  if (!isElementType(elementType))
    return emitError() << "a tensor cannot hold " << elementType;
  for (Size extent : shape)
    if (extent.asConstant() && extent.getValue() < 0)
      return emitError() << "the extent " << extent.str() << " is negative";
  SmallVector<StringAttr> axes;
  SplitAttr outer;
  for (SplitAttr split : splits) {
    if (split.getDim() < 0 || split.getDim() >= std::ssize(shape))
      return emitError() << "there is no dimension " << split.getDim();
    Size extent = shape[split.getDim()];
    if (extent != split.getUnits() && !exactDiv(extent, split.getUnits()))
      return emitError() << "the extent " << extent.str() << " is not "
                         << split.getUnits().str() << " equal units";
    if (outer && outer.getDim() == split.getDim() &&
        outer.getUnits() != split.getUnits() &&
        !exactDiv(split.getUnits(), outer.getUnits()))
      return emitError() << "the " << split.getUnits().str() << " units of "
                         << split.getAxis() << " straddle those of "
                         << outer.getAxis();
    outer = split;
    axes.push_back(split.getAxis());
  }
  for (PartialAttr partial : partials)
    axes.push_back(partial.getAxis());
  for (StringAttr axis : axes)
    if (llvm::count(axes, axis) > 1)
      return emitError() << "the mesh axis " << axis << " is used twice";
  return success();
}

/// Parses `{axis, axis:units}` if it is there.
static ParseResult parseSplits(AsmParser &parser, ArrayRef<Size> shape,
                               SmallVectorImpl<SplitAttr> &splits) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::OptionalBraces, [&]() -> ParseResult {
        StringRef axis;
        Size units = shape.back();
        if (parser.parseKeyword(&axis) ||
            (succeeded(parser.parseOptionalColon()) &&
             !(units = parseSize(parser))))
          return failure();
        splits.push_back(
            SplitAttr::get(parser.getContext(), std::ssize(shape) - 1,
                           parser.getBuilder().getStringAttr(axis), units));
        return success();
      });
}

Type TensorType::parse(AsmParser &parser) {
  SMLoc location = parser.getCurrentLocation();
  Shape shape;
  SmallVector<SplitAttr> splits;
  Type elementType;
  auto parseDim = [&]() -> ParseResult {
    shape.push_back(parseSize(parser));
    return failure(!shape.back() || parseSplits(parser, shape, splits));
  };
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseDim) ||
      parser.parseComma() || parser.parseType(elementType))
    return {};

  SmallVector<PartialAttr> partials;
  while (succeeded(parser.parseOptionalComma())) {
    bool isMax = succeeded(parser.parseOptionalKeyword("partial_max"));
    StringRef axis;
    if ((!isMax && parser.parseKeyword("partial")) || parser.parseLBrace() ||
        parser.parseKeyword(&axis) || parser.parseRBrace())
      return {};
    partials.push_back(PartialAttr::get(
        parser.getContext(), parser.getBuilder().getStringAttr(axis), isMax));
  }
  if (parser.parseGreater())
    return {};
  return getChecked([&] { return parser.emitError(location); },
                    parser.getContext(), ArrayRef<Size>(shape), elementType,
                    ArrayRef<SplitAttr>(splits),
                    ArrayRef<PartialAttr>(partials));
}

void TensorType::print(AsmPrinter &printer) const {
  printer << "<[";
  for (auto [dim, extent] : llvm::enumerate(getShape())) {
    printer << (dim == 0 ? "" : ", ") << extent.str();
    bool isSplit = false;
    for (SplitAttr split : getSplits()) {
      if (split.getDim() != static_cast<int64_t>(dim))
        continue;
      printer << (isSplit ? ", " : "{") << split.getAxis().strref();
      if (split.getUnits() != extent)
        printer << ':' << split.getUnits().str();
      isSplit = true;
    }
    if (isSplit)
      printer << '}';
  }
  printer << "], " << getElementType();
  for (PartialAttr partial : getPartials())
    printer << (partial.getIsMax() ? ", partial_max{" : ", partial{")
            << partial.getAxis().strref() << '}';
  printer << '>';
}

} // namespace raddle::graph
