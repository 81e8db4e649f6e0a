// Divides sizes, cancelling whatever the symbols' ranges allow.

#include "dialects/graph/Polynomial.h"

namespace raddle::graph {

namespace {
/// dividend = quotient * divisor + remainder
struct Division {
  Size quotient, remainder;
};
} // namespace

/// Long division: no term of the remainder is a multiple of the divisor's
/// first.
static Division divide(Size dividend, Size divisor) {
  MLIRContext *context = dividend.getContext();
  Term leading = termsOf(divisor).front();
  Division result{constantSize(context, 0), dividend};
  while (true) {
    SmallVector<Term> multiples;
    for (const Term &term : termsOf(result.remainder)) {
      if (term.atoms.empty() && divisor.asConstant() > 0)
        multiples.push_back(
            {llvm::divideFloorSigned(term.coefficient, divisor.getValue())});
      else if (std::optional<Term> multiple = term.dividedBy(leading))
        multiples.push_back(*multiple);
    }
    Size step = sumOf(context, std::move(multiples));
    if (step.is(0))
      return result;
    result = {result.quotient + step, result.remainder - step * divisor};
  }
}

static bool provablyBelow(Size size, Size bound) {
  return size.is(0) ||
         (provablyNonNegative(size) && provablyAtMost(size + 1, bound));
}

std::optional<Size> exactDiv(Size lhs, Size rhs) {
  if (rhs.is(0))
    return std::nullopt;
  Division division = divide(lhs, rhs);
  if (!division.remainder.is(0))
    return std::nullopt;
  return division.quotient;
}

Size commonDivisor(Size lhs, Size rhs) {
  if (lhs == rhs || exactDiv(lhs, rhs))
    return rhs;
  if (exactDiv(rhs, lhs))
    return lhs;
  SmallVector<Term> terms = termsOf(lhs);
  terms.append(termsOf(rhs));
  Term common = terms.front();
  for (const Term &term : terms)
    common = common.commonDivisor(term);
  return sumOf(lhs.getContext(), {common});
}

/// Divides a remainder, from which no multiple of `divisor` can be taken.
static Size divideRemainder(Size remainder, Size divisor) {
  MLIRContext *context = remainder.getContext();
  if (provablyBelow(remainder, divisor))
    return constantSize(context, 0);
  if (remainder.getKind() == SizeKind::FloorDiv)
    return floorDiv(remainder.getOperands()[0],
                    remainder.getOperands()[1] * divisor);
  // (a / b + c) / d is (a + b * c) / (b * d), as after two strided
  // convolutions.
  if (remainder.getKind() == SizeKind::Sum &&
      remainder.getOperands().size() == 1) {
    Size inner = remainder.getOperands()[0];
    if (inner.getKind() == SizeKind::FloorDiv &&
        inner.getOperands()[1].asConstant()) {
      Size first = inner.getOperands()[1];
      return floorDiv(inner.getOperands()[0] + first * remainder.getValue(),
                      first * divisor);
    }
  }

  // (g * a + b) / (g * c) is a / c if 0 <= b < g.
  if (divisor.getKind() != SizeKind::Sum) {
    Term whole = termsOf(divisor).front();
    for (const Term &term : termsOf(remainder)) {
      Size common = sumOf(context, {term.commonDivisor(whole)});
      if (common.is(1) || common == divisor || !provablyNonNegative(common))
        continue;
      Division parts = divide(remainder, common);
      if (provablyBelow(parts.remainder, common))
        return floorDiv(parts.quotient, *exactDiv(divisor, common));
    }
  }
  return compose(SizeKind::FloorDiv, 0, {remainder, divisor});
}

Size floorDiv(Size lhs, Size rhs) {
  if (rhs.is(0))
    return rhs;
  if (rhs.asConstant() && rhs.getValue() < 0)
    throw BuildError("cannot divide the size " + lhs.str() + " by " +
                     rhs.str() + ", which is negative");
  Division division = divide(lhs, rhs);
  return division.quotient + divideRemainder(division.remainder, rhs);
}

} // namespace raddle::graph
