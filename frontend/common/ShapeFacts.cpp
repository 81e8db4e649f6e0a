// Proves inequalities between sizes from the guards.

#include "frontend/common/ShapeFacts.h"

#include "dialects/graph/SizeAllowance.h"

#include "llvm/Support/MathExtras.h"

using namespace raddle::graph;

namespace raddle::frontend {

Size replaceAtom(Size size, Size atom, Size replacement) {
  return substitute(
      size, [&](Size found) { return found == atom ? replacement : Size(); });
}

std::optional<ShapeFacts::Range> ShapeFacts::rangeWhereNonNegative(Size size) {
  auto symbols = symbolsOf(size);
  if (symbols.size() != 1)
    return std::nullopt;
  std::optional<LinearForm> line = linearIn(size, symbols.front());
  if (!line || !line->slope.asConstant() || !line->offset.asConstant())
    return std::nullopt;
  int64_t slope = *line->slope.asConstant();
  int64_t offset = *line->offset.asConstant();
  if (slope > 0)
    return Range{.low = -llvm::divideFloorSigned(offset, slope)};
  return Range{.high = llvm::divideFloorSigned(offset, -slope)};
}

void ShapeFacts::add(ShapeGuard guard) {
  Size size = guard.nonNegative;
  if (implies(size))
    return;
  if (refutes(size))
    throw BuildError("no input can satisfy this condition: " + guard.message);
  if (std::optional<Range> allowed = rangeWhereNonNegative(size)) {
    // It is not implied, so it is tighter than the range so far.
    Range &range = ranges[symbolsOf(size).front()];
    range.low = std::max(range.low, allowed->low);
    if (allowed->high)
      range.high = std::min(*allowed->high, range.high.value_or(INT64_MAX));
  }
  guards.push_back(std::move(guard));
}

void ShapeFacts::replaceSymbol(Size symbol, Size value) {
  ranges.clear();
  for (ShapeGuard &guard : std::exchange(guards, {})) {
    guard.nonNegative = replaceAtom(guard.nonNegative, symbol, value);
    add(std::move(guard));
  }
}

/// Measures each symbol from an end of its range, which leaves a size over
/// symbols that are merely not negative.
bool ShapeFacts::followsFromRanges(Size size, ArrayRef<Size> positive) const {
  auto measured = [&](bool fromTop) {
    return substitute(size, [&](Size atom) -> Size {
      if (atom.getKind() != SizeKind::Symbol)
        return {};
      Range range = ranges.lookup(atom);
      if (fromTop && range.high)
        return -atom + *range.high;
      return atom +
             std::max<int64_t>(range.low, llvm::is_contained(positive, atom));
    });
  };
  try {
    return provablyNonNegative(size) || provablyNonNegative(measured(false)) ||
           provablyNonNegative(measured(true));
  } catch (const BuildError &) {
    return false; // A product of very large bounds overflowed.
  }
}

bool ShapeFacts::implies(Size size, ArrayRef<Size> positive) const {
  if (std::optional<int64_t> constant = size.asConstant())
    return *constant >= 0;
  SizeAllowance allowance;
  if (followsFromRanges(size, positive))
    return true;
  return llvm::any_of(guards, [&](const ShapeGuard &guard) {
    bool isRelated = llvm::any_of(symbolsOf(guard.nonNegative),
                                  [&](Size s) { return mentions(size, s); });
    return isRelated && followsFromRanges(size - guard.nonNegative, positive);
  });
}

} // namespace raddle::frontend
