// Follows an element back through the graph. Integers stay exact expressions
// for as long as they can, and all else is an interval.

#include "passes/decode/ElementReader.h"

#include "llvm/ADT/TypeSwitch.h"

namespace raddle::decode {
using namespace graph;

Interval ElementReader::read(Value tensor, Index index,
                             DenseMap<Size, Size> newRegion) {
  region = std::move(newRegion);
  known.clear();
  return at(tensor, std::move(index)).range;
}

Size ElementReader::withinRegion(Size size) const {
  return substitute(size, [&](Size atom) { return region.lookup(atom); });
}

Element ElementReader::ofSize(Size size) const {
  size = withinRegion(size);
  return {rangeOf(size, limit), size};
}

Size ElementReader::anyIndexBelow(Size extent) {
  return indexSize("any" + Twine(indexCount++), withinRegion(extent));
}

/// An f32 is taken to hold any position, as the model that makes one assumes.
static bool holdsExactly(Type type, Interval integers) {
  if (type.isF32() || type.isF64())
    return true;
  constexpr double kExactInAnyFloat = 256;
  if (isa<FloatType>(type))
    return integers.low >= -kExactInAnyFloat &&
           integers.high <= kExactInAnyFloat;
  Interval stored = storeAs(type, integers);
  return stored.low == integers.low && stored.high == integers.high;
}

Element ElementReader::at(Value tensor, Index index) {
  tensor = behindViews(tensor, index);
  MLIRContext *context = tensor.getContext();
  auto key = std::pair(
      tensor, ArrayAttr::get(context, llvm::to_vector_of<Attribute>(index)));
  if (auto found = known.find(key); found != known.end())
    return found->second;

  Element element;
  try {
    if (Operation *op = tensor.getDefiningOp())
      element = compute(op, index);
  } catch (const BuildError &) {
    element = {}; // A size overflowed.
  }
  Type type = elementTypeOf(tensor);
  if (element.exact && !holdsExactly(type, element.range))
    element.exact = {};
  element.range = storeAs(type, element.range);
  constexpr double kLargestExact = 0x1p40;
  if (double number = element.range.low;
      !element.exact && element.range.isPoint() &&
      number == std::trunc(number) && std::abs(number) < kLargestExact)
    element.exact = constantSize(context, static_cast<int64_t>(number));
  return known[key] = element;
}

Element ElementReader::compute(Operation *op, const Index &index) {
  auto operand = [&](unsigned number) {
    return at(op->getOperand(number), index);
  };
  return llvm::TypeSwitch<Operation *, Element>(op)
      .Case([&](SplatOp splat) {
        return Element{Interval::around(*splatValue(splat))};
      })
      .Case([&](IotaOp) { return ofSize(index.front()); })
      .Case([&](SizeOp size) { return ofSize(size.getSize()); })
      .Case<ConstantOp, WeightOp>([&](Value stored) {
        auto place = llvm::map_to_vector(
            index, [&](Size position) { return withinRegion(position); });
        return Element{
            tables.try_emplace(stored, stored).first->second.at(place, limit)};
      })
      .Case([&](CastOp) { return operand(0); })
      .Case([&](UnaryOp function) { return unary(function, operand(0)); })
      .Case([&](BinaryOp function) {
        return binary(function, operand(0), operand(1));
      })
      .Case([&](CompareOp test) {
        return compare(test.getPredicate(), operand(0), operand(1));
      })
      .Case([&](SelectOp choice) { return select(choice, index); })
      .Case([&](ConcatOp join) { return concat(join, index); })
      .Case([&](GatherOp lookUp) { return gather(lookUp, index); })
      .Default([](Operation *) { return Element(); });
}

Element ElementReader::unary(UnaryOp op, Element input) const {
  UnaryKind kind = op.getKind();
  if (kind == UnaryKind::Not && elementTypeOf(op).isInteger(1))
    return {apply(Predicate::Eq, input.range, {0, 0})};
  if (input.exact && kind == UnaryKind::Neg)
    return ofSize(-input.exact);
  if (input.exact && kind == UnaryKind::Abs)
    return ofSize(maxOf(input.exact, -input.exact));
  return {apply(kind, input.range)};
}

Element ElementReader::binary(BinaryOp op, Element lhs, Element rhs) const {
  if (lhs.exact && rhs.exact) {
    bool isInteger = isa<IntegerType>(elementTypeOf(op));
    // Truncation is the floor of what is not negative.
    bool floors = isInteger && rhs.range.low > 0 &&
                  (lhs.range.low >= 0 || provablyNonNegative(lhs.exact));
    BinaryKind kind = op.getKind();
    if (kind == BinaryKind::Add)
      return ofSize(lhs.exact + rhs.exact);
    if (kind == BinaryKind::Sub)
      return ofSize(lhs.exact - rhs.exact);
    if (kind == BinaryKind::Min)
      return ofSize(minOf(lhs.exact, rhs.exact));
    if (kind == BinaryKind::Max)
      return ofSize(maxOf(lhs.exact, rhs.exact));
    if (kind == BinaryKind::Mul && isInteger)
      return ofSize(lhs.exact * rhs.exact);
    if (kind == BinaryKind::Div && floors)
      return ofSize(floorDiv(lhs.exact, rhs.exact));
    if (kind == BinaryKind::Rem && floors)
      return {{0, rhs.range.high - 1}, mod(lhs.exact, rhs.exact)};
  }
  return {apply(op.getKind(), lhs.range, rhs.range)};
}

Element ElementReader::compare(Predicate predicate, Element lhs,
                               Element rhs) const {
  if (!lhs.exact || !rhs.exact)
    return {apply(predicate, lhs.range, rhs.range)};
  Size difference = lhs.exact - rhs.exact;
  Interval range = rangeOf(difference, limit);
  for (int margin : {0, 1}) {
    if (range.low < margin && provablyNonNegative(difference - margin))
      range.low = margin;
    if (range.high > -margin && provablyNonNegative(-difference - margin))
      range.high = -margin;
  }
  return {apply(predicate, range, {0, 0})};
}

Element ElementReader::select(SelectOp op, const Index &index) {
  Interval condition = at(op.getCondition(), index).range;
  if (condition.isPoint())
    return at(condition.low != 0 ? op.getOnTrue() : op.getOnFalse(), index);
  Interval onTrue = at(op.getOnTrue(), index).range;
  return {onTrue.join(at(op.getOnFalse(), index).range)};
}

Element ElementReader::concat(ConcatOp op, Index index) {
  int64_t dim = op.getDim();
  Size position = withinRegion(index[dim]);
  std::optional<Interval> range;
  for (Value piece : op.getInputs()) {
    Size extent = withinRegion(shapeOf(piece)[dim]);
    index[dim] = std::exchange(position, position - extent);
    if (provablyNonNegative(index[dim]) &&
        provablyAtMost(index[dim], extent - 1))
      return at(piece, index);
    if (provablyNonNegative(position) || provablyNonNegative(-index[dim] - 1))
      continue;
    index[dim] = anyIndexBelow(extent);
    Interval own = at(piece, index).range;
    range = own.join(range.value_or(own));
  }
  return {range.value_or(Interval())};
}

Element ElementReader::gather(GatherOp op, const Index &index) {
  size_t dim = op.getDim(), rank = shapeOf(op.getIndices().front()).size();
  Index source(ArrayRef(index).take_front(dim));
  for (Value indices : op.getIndices()) {
    Element place = at(indices, Index(ArrayRef(index).slice(dim, rank)));
    bool isKnown = place.exact && place.range.low >= 0;
    source.push_back(
        isKnown ? place.exact
                : anyIndexBelow(shapeOf(op.getSource())[source.size()]));
  }
  llvm::append_range(source, ArrayRef(index).drop_front(dim + rank));
  return at(op.getSource(), source);
}

} // namespace raddle::decode
