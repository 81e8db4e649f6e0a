// Layouts along one mesh axis, and which of them an operation's signature
// allows.

#include "dialects/dist/Layout.h"

namespace raddle::dist {

using graph::FactorKind;
using graph::Signature;

std::string Layout::str() const {
  if (isSplit())
    return "split in dimension " + std::to_string(dim) + " into " +
           units.str() + " units";
  if (isPartial())
    return kind == PartialSum ? "a partial sum" : "a partial maximum";
  return "replicated";
}

Layout layoutOf(Type tensor, StringAttr axis) {
  auto type = cast<graph::TensorType>(tensor);
  for (graph::SplitAttr split : type.getSplits())
    if (split.getAxis() == axis)
      return {Layout::Split, split.getDim(), split.getUnits()};
  for (graph::PartialAttr partial : type.getPartials())
    if (partial.getAxis() == axis)
      return {partial.getIsMax() ? Layout::PartialMax : Layout::PartialSum};
  return {};
}

static ptrdiff_t depthOf(StringRef axis) {
  constexpr StringLiteral kOrder[] = {kMicrobatchAxis, kDataAxis, kExpertAxis,
                                      kContextAxis, kTensorAxis};
  return llvm::find(kOrder, axis) - std::begin(kOrder);
}

graph::TensorType withLayout(Type tensor, StringAttr axis, Layout layout) {
  auto type = cast<graph::TensorType>(tensor);
  MLIRContext *context = type.getContext();
  auto isOnOtherAxis = [&](auto entry) { return entry.getAxis() != axis; };
  auto splits = llvm::filter_to_vector(type.getSplits(), isOnOtherAxis);
  auto partials = llvm::filter_to_vector(type.getPartials(), isOnOtherAxis);
  if (layout.isSplit())
    splits.push_back(
        graph::SplitAttr::get(context, layout.dim, axis, layout.units));
  if (layout.isPartial())
    partials.push_back(graph::PartialAttr::get(
        context, axis, layout.kind == Layout::PartialMax));
  auto placeOf = [](graph::SplitAttr split) {
    StringRef name = split.getAxis();
    return std::tuple(split.getDim(), depthOf(name), name);
  };
  llvm::sort(splits, [&](auto a, auto b) { return placeOf(a) < placeOf(b); });
  llvm::sort(partials, [](auto a, auto b) {
    return a.getAxis().getValue() < b.getAxis().getValue();
  });
  return graph::TensorType::get(context, type.getShape(), type.getElementType(),
                                splits, partials);
}

bool countsAlong(Value indices, int64_t dim) {
  Operation *op = indices.getDefiningOp();
  if (!op || isa<graph::IotaOp>(op))
    return op != nullptr;
  if (!isa<graph::ReshapeOp, graph::BroadcastOp, graph::TransposeOp>(op) &&
      !isa<DistDialect>(op->getDialect()))
    return false;
  LayoutRules rules(op);
  const Signature &signature = rules.getSignature();
  const auto *source = llvm::find(signature.operands[0], signature.result[dim]);
  return !signature.result[dim].empty() &&
         source != signature.operands[0].end() &&
         countsAlong(op->getOperand(0), source - signature.operands[0].begin());
}

bool LayoutRules::appliesTo(Operation *op) {
  return isa<graph::FactoredOpInterface>(op) ||
         isa_and_present<DistDialect>(op->getDialect());
}

LayoutRules::LayoutRules(Operation *op) : op(op) {
  if (auto factored = dyn_cast<graph::FactoredOpInterface>(op)) {
    signature = factored.getSignature();
    if (auto gather = dyn_cast<graph::GatherOp>(op))
      tieCountedDims(gather);
    // Rounding each term of a sum is near enough for one number, as a loss is.
    if (auto cast = dyn_cast<graph::CastOp>(op);
        cast && isa<FloatType>(graph::elementTypeOf(cast)) &&
        isa<FloatType>(graph::elementTypeOf(cast.getInput())) &&
        llvm::all_of(graph::shapeOf(cast), [](Size s) { return s.is(1); }))
      signature.linearIn = {{0}};
    return;
  }
  // Along any other axis, a change of layout is the identity.
  graph::TensorType input = graph::typeOf(op->getOperand(0));
  signature = Signature::parallelOver(input.getShape());
  signature.operands = {signature.result};
  if (llvm::none_of(input.getPartials(), [](auto p) { return p.getIsMax(); }))
    signature.linearIn = {{0}};
}

/// An index that just counts along a dimension keeps each row to itself, so the
/// source can be split with the result.
void LayoutRules::tieCountedDims(graph::GatherOp gather) {
  Signature::Dims &source = signature.operands[0];
  for (auto [number, indices] : llvm::enumerate(gather.getIndices())) {
    Signature::Dim &indexed = source[gather.getDim() + number];
    graph::Factor &own = signature.factors[indexed.front()];
    for (auto [dim, counted] : llvm::enumerate(signature.operands[1])) {
      if (graph::shapeOf(indices)[dim] == own.extent &&
          !llvm::is_contained(source, counted) && countsAlong(indices, dim)) {
        own.kind = FactorKind::Whole;
        indexed = counted;
        break;
      }
    }
  }
}

std::optional<unsigned>
LayoutRules::majorFactor(const Signature::Dim &dim) const {
  for (unsigned factor : dim) {
    if (signature.factors[factor].extent.is(1))
      continue;
    if (signature.factors[factor].kind != FactorKind::Whole)
      return factor;
    break;
  }
  return std::nullopt;
}

std::optional<unsigned> LayoutRules::factorOfOperand(unsigned operand,
                                                     int64_t dim) const {
  return majorFactor(signature.operands[operand][dim]);
}

std::optional<unsigned> LayoutRules::factorOfResult(int64_t dim) const {
  return majorFactor(signature.result[dim]);
}

OpLayout LayoutRules::replicate() const {
  return {SmallVector<Layout, 3>(op->getNumOperands()), {}};
}

bool LayoutRules::canDealOut(unsigned factor, Size units, int64_t ranks) const {
  if (!graph::exactDiv(signature.factors[factor].extent, units))
    return false;
  std::optional<int64_t> count = units.asConstant();
  if (count == 0)
    return false;
  // A rank reads its own first element in place of those that it lacks.
  if (signature.factors[factor].kind == FactorKind::Indexed)
    return isa<graph::GatherOp>(op) && count &&
           (ranks - 1) * llvm::divideCeilSigned(*count, ranks) < *count;
  return true;
}

/// Collectives reduce numbers only.
static bool canBePartial(Value tensor) {
  return !graph::elementTypeOf(tensor).isInteger(1);
}

std::optional<OpLayout> LayoutRules::split(unsigned factor, Size units,
                                           int64_t ranks) const {
  if (!canDealOut(factor, units, ranks))
    return std::nullopt;

  auto splitTensor = [&](const Signature::Dims &dims, Layout &layout) {
    for (auto [index, dim] : llvm::enumerate(dims)) {
      if (!llvm::is_contained(dim, factor))
        continue;
      if (layout.isSplit() || majorFactor(dim) != factor)
        return false;
      layout = {Layout::Split, static_cast<int64_t>(index), units};
    }
    return true;
  };
  OpLayout layout = replicate();
  for (auto [dims, operand] : llvm::zip(signature.operands, layout.operands))
    if (!splitTensor(dims, operand))
      return std::nullopt;

  FactorKind kind = signature.factors[factor].kind;
  if (kind == FactorKind::Parallel) {
    if (!splitTensor(signature.result, layout.result))
      return std::nullopt;
    return layout;
  }
  if (kind == FactorKind::Whole || !canBePartial(op->getResult(0)))
    return std::nullopt;
  layout.result.kind =
      kind == FactorKind::Maxed ? Layout::PartialMax : Layout::PartialSum;
  return layout;
}

SmallVector<OpLayout, 2> LayoutRules::passPartialSums() const {
  SmallVector<OpLayout, 2> layouts;
  if (!canBePartial(op->getResult(0)))
    return layouts;
  for (ArrayRef<unsigned> operands : signature.linearIn) {
    OpLayout &layout = layouts.emplace_back(replicate());
    layout.result.kind = Layout::PartialSum;
    for (unsigned operand : operands)
      layout.operands[operand].kind = Layout::PartialSum;
  }
  return layouts;
}

bool LayoutRules::fitsInsideOtherAxes(const OpLayout &layout) const {
  // A change of layout moves whole shards, and a look-up needs every rank to
  // hold something.
  auto changed = op->getAttrOfType<StringAttr>("axis");
  bool isLookUp = isa<graph::GatherOp>(op) && layout.result.isPartial();
  auto fits = [&](Type tensor, Layout inner) {
    return llvm::all_of(
        cast<graph::TensorType>(tensor).getSplits(), [&](auto outer) {
          if (!inner.isSplit() || outer.getDim() != inner.dim)
            return true;
          return outer.getAxis() != changed && !isLookUp &&
                 (inner.units == outer.getUnits() ||
                  graph::exactDiv(inner.units, outer.getUnits()));
        });
  };
  return fits(op->getResult(0).getType(), layout.result) &&
         llvm::all_of_zip(op->getOperandTypes(), layout.operands, fits);
}

} // namespace raddle::dist
