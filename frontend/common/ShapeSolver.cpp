// Unifies symbols, and turns what cannot be unified into guards.

#include "frontend/common/ShapeSolver.h"

#include "dialects/graph/SizeAllowance.h"
#include "frontend/common/ModelLimits.h"

#include <numeric>

using namespace raddle::graph;

namespace raddle::frontend {

/// Bounds on the searches below. An equation that exceeds one is guarded.
constexpr size_t kMaxCaseDepth = 8;
constexpr int64_t kMaxPeriod = 4096;
constexpr int kMaxSteps = 16;

static bool isExtreme(Size size) {
  return size.getKind() == SizeKind::Min || size.getKind() == SizeKind::Max;
}

static bool isAtom(Size size) {
  return isExtreme(size) || size.getKind() == SizeKind::Symbol ||
         size.getKind() == SizeKind::FloorDiv;
}

/// The size that is not negative where `extreme` equals its operand `side`.
static Size winningMargin(Size extreme, unsigned side) {
  Size lead = extreme.getOperands()[side] - extreme.getOperands()[1 - side];
  return extreme.getKind() == SizeKind::Max ? lead : -lead;
}

/// Innermost first.
static llvm::SmallSetVector<Size, 4> atomsOf(Size size) {
  llvm::SmallSetVector<Size, 4> atoms;
  substitute(size, [&](Size atom) {
    atoms.insert(atom);
    return Size();
  });
  return atoms;
}

//===----------------------------------------------------------------------===//
// Inequalities
//===----------------------------------------------------------------------===//

void ShapeSolver::guard(Size size, StringRef message) {
  facts.add(
      {size, symbols.describeNonNegative(size, message), builder.getLoc()});
}

bool ShapeSolver::holdsUnlessEmpty(Size size) {
  SmallVector<Size> needed;
  for (Size symbol : symbolsOf(size))
    if (symbols.countsElements(symbol) && !facts.refutes(symbol - 1))
      needed.push_back(symbol);
  if (!facts.implies(size, needed))
    return false;
  // Others may stay empty, as the cache of a decoder does at first. The newest
  // are let go first, since a cache follows the tokens.
  llvm::sort(needed, [&](Size a, Size b) { return symbols.isOlder(a, b); });
  for (size_t i = needed.size(); i-- > 0;) {
    SmallVector<Size> fewer = needed;
    fewer.erase(fewer.begin() + i);
    if (facts.implies(size, fewer))
      needed = std::move(fewer);
  }
  for (Size symbol : needed)
    guard(symbol - 1);
  return true;
}

std::optional<bool> ShapeSolver::decideNonNegative(Size size) {
  size = resolve(size);
  if (holdsUnlessEmpty(size))
    return true;
  if (holdsUnlessEmpty(-size - 1))
    return false;
  return std::nullopt;
}

void ShapeSolver::requireNonNegative(Size size, StringRef message) {
  size = resolve(size);
  if (facts.implies(size))
    return;
  guard(size, message);
  resolved.clear();
  hasChanged = true;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

Size ShapeSolver::resolveAtom(Size atom) {
  if (Size value = rewrites.lookup(atom))
    return value;
  if (!isExtreme(atom))
    return {};
  for (unsigned side : {0, 1})
    if (facts.implies(winningMargin(atom, side)))
      return atom.getOperands()[side];
  for (unsigned side : {0, 1})
    if (holdsUnlessEmpty(winningMargin(atom, side)))
      return atom.getOperands()[side];
  return {};
}

Size ShapeSolver::resolve(Size size) {
  ModelLimits::checkParts(size);
  if (size.asConstant())
    return size;
  if (Size known = resolved.lookup(size))
    return known;
  SizeAllowance allowance;
  // A replacement may normalise into atoms that can be replaced in turn.
  Size result = size, previous;
  for (int step = 0; step < kMaxSteps && result != previous; ++step) {
    previous = result;
    result = substitute(result, [&](Size atom) { return resolveAtom(atom); });
  }
  return resolved[size] = result;
}

void ShapeSolver::addRewrite(Size atom, Size value) {
  for (auto [oldKey, oldValue] : rewrites.takeVector()) {
    Size key = replaceAtom(oldKey, atom, value);
    Size newValue = replaceAtom(oldValue, atom, value);
    // A rewrite that is dropped keeps its guards, and is found again if needed.
    if (isAtom(key) && !mentions(newValue, key) &&
        (key == oldKey || key.getKind() != SizeKind::Symbol))
      rewrites.insert({key, newValue});
  }
  rewrites[atom] = value;
  if (atom.getKind() == SizeKind::Symbol)
    facts.replaceSymbol(atom, value);
  resolved.clear();
  hasChanged = true;
}

//===----------------------------------------------------------------------===//
// Equations
//===----------------------------------------------------------------------===//

/// Solves `t + 1 == s` for a symbol.
bool ShapeSolver::eliminateSymbol(Size difference) {
  Size best, bestValue;
  int bestMerit = -1;
  Size bound = symbols.lastBoundIn(difference);
  for (Size symbol : symbolsOf(difference)) {
    std::optional<LinearForm> line = linearIn(difference, symbol);
    if (!line || !line->slope.asConstant() || (bound && symbol != bound))
      continue;
    int64_t slope = *line->slope.asConstant();
    Size multiple = slope > 0 ? -line->offset : line->offset;
    Size value = floorDiv(multiple, std::abs(slope));
    int merit =
        2 * (value * std::abs(slope) == multiple) + facts.implies(value);
    if (merit > bestMerit ||
        (merit == bestMerit && symbols.isOlder(best, symbol)))
      std::tie(best, bestValue, bestMerit) = std::tuple(symbol, value, merit);
  }
  if (!best)
    return false;
  guard(bestValue);
  addRewrite(best, bestValue);
  return true;
}

/// Lists the ways to pick a side of each minimum and maximum that make
/// `difference` 0, each as the margins that must not be negative.
static void findZeroCases(Size difference, const ShapeFacts &facts,
                          SmallVector<Size> &margins,
                          SmallVector<SmallVector<Size>> &cases) {
  if (difference.is(0))
    return cases.push_back(margins);
  auto atoms = atomsOf(difference);
  auto *extreme = llvm::find_if(atoms, isExtreme);
  if (extreme == atoms.end() || margins.size() == kMaxCaseDepth)
    return;
  for (unsigned side : {0, 1}) {
    margins.push_back(winningMargin(*extreme, side));
    if (!facts.refutes(margins.back()))
      findZeroCases(
          replaceAtom(difference, *extreme, extreme->getOperands()[side]),
          facts, margins, cases);
    margins.pop_back();
  }
}

/// Turns `min(s, 512) == s` into `s <= 512`.
bool ShapeSolver::chooseExtremes(Size difference) {
  SmallVector<Size> margins;
  SmallVector<SmallVector<Size>> cases;
  findZeroCases(difference, facts, margins, cases);
  if (cases.size() != 1)
    return false;
  for (Size margin : cases.front())
    requireNonNegative(margin);
  return resolve(difference) != difference;
}

/// A step of `symbol` over which every division in `size` is exact, or
/// something over `kMaxPeriod`.
static int64_t periodOf(Size size, Size symbol) {
  if (!mentions(size, symbol))
    return 1;
  int64_t period = 1;
  for (Size operand : size.getOperands())
    period =
        std::min(std::lcm(period, periodOf(operand, symbol)), kMaxPeriod + 1);
  if (size.getKind() == SizeKind::FloorDiv)
    period *= std::clamp<int64_t>(
        size.getOperands()[1].asConstant().value_or(INT64_MAX), 1,
        kMaxPeriod + 1);
  return std::min(period, kMaxPeriod + 1);
}

/// Turns `2 * (s / 2) == s` into `s = 2 * k`.
bool ShapeSolver::fixRemainder(Size difference) {
  if (symbols.lastBoundIn(difference))
    return false;
  for (Size symbol : symbolsOf(difference)) {
    int64_t period = periodOf(difference, symbol);
    if (period > kMaxPeriod)
      continue;
    SmallVector<int64_t> remainders;
    for (int64_t remainder = 0; remainder < period; ++remainder)
      if (replaceAtom(difference, symbol, symbol * period + remainder).is(0))
        remainders.push_back(remainder);
    int64_t count = remainders.size();
    if (count == 0 || count == period || period % count != 0)
      continue;
    int64_t divisor = period / count, remainder = remainders.front();
    if (llvm::any_of(remainders,
                     [&](int64_t r) { return r % divisor != remainder; }))
      continue;
    addRewrite(symbol,
               symbols.quotientOf(symbol, divisor, remainder) * divisor +
                   remainder);
    return true;
  }
  return false;
}

/// Guards the equation as it is, and reads it as the definition of an atom.
bool ShapeSolver::eliminateAtom(Size difference, StringRef message) {
  auto atoms = atomsOf(difference);
  Size bound = symbols.lastBoundIn(difference);
  for (Size atom : llvm::reverse(atoms)) {
    if (bound && !mentions(atom, bound))
      continue;
    std::optional<LinearForm> line = linearIn(difference, atom);
    if (!line || !(line->slope.is(1) || line->slope.is(-1)))
      continue;
    guard(difference, message);
    guard(-difference, message);
    addRewrite(atom, -line->offset * line->slope);
    return true;
  }
  return false;
}

/// Cancels what all the terms share, as the `64 * b` of `64*b*s - 64*b*t`.
static Size withoutCommonFactor(Size sum) {
  if (sum.getKind() != SizeKind::Sum)
    return sum;
  Size factor = sum.getOperands().front();
  for (Size term : sum.getOperands().drop_front())
    factor = commonDivisor(factor, term);
  if (sum.getValue() != 0)
    factor =
        commonDivisor(factor, constantSize(sum.getContext(), sum.getValue()));
  return exactDiv(sum, factor).value_or(sum);
}

void ShapeSolver::requireEqual(Size lhs, Size rhs) {
  Size left = resolve(lhs), right = resolve(rhs);
  if (left == right)
    return;
  std::string pair = symbols.describe(left) + " and " + symbols.describe(right);
  // `64*s == 32*s` is a mistake, although an empty input would satisfy it.
  bool isProportion = (left - right).getKind() == SizeKind::Product &&
                      !left.asConstant() && !right.asConstant();
  for (int step = 0; step < kMaxSteps; ++step) {
    Size difference = withoutCommonFactor(resolve(lhs) - resolve(rhs));
    if (difference.is(0))
      return;
    if (isProportion || facts.refutes(difference) || facts.refutes(-difference))
      throw BuildError("the sizes " + pair + " must be equal, and are not");
    if (!eliminateSymbol(difference) && !chooseExtremes(difference) &&
        !fixRemainder(difference) &&
        !eliminateAtom(difference, pair + " must be equal"))
      break;
  }
  throw BuildError("the sizes " + pair +
                   " must be equal, which cannot be arranged for dynamic "
                   "shapes; fix the inputs' shapes with --shape");
}

} // namespace raddle::frontend
