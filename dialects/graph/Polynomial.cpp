// The normal form of sums and products of sizes.

#include "dialects/graph/Polynomial.h"

#include "dialects/graph/SizeAllowance.h"

#include <algorithm>
#include <numeric>

namespace raddle::graph {

bool precedes(Size lhs, Size rhs) {
  if (lhs == rhs)
    return false;
  if (lhs.getKind() != rhs.getKind())
    return lhs.getKind() < rhs.getKind();
  if (lhs.getName() != rhs.getName())
    return lhs.getName().strref() < rhs.getName().strref();
  // `lexicographical_compare` would descend twice at each level.
  for (auto [left, right] : llvm::zip(lhs.getOperands(), rhs.getOperands()))
    if (left != right)
      return precedes(left, right);
  if (lhs.getOperands().size() != rhs.getOperands().size())
    return lhs.getOperands().size() < rhs.getOperands().size();
  return lhs.getValue() < rhs.getValue();
}

int64_t checkedAdd(int64_t lhs, int64_t rhs) {
  int64_t result = 0;
  if (llvm::AddOverflow(lhs, rhs, result))
    throw BuildError("a size overflows 64 bits");
  return result;
}

int64_t checkedMul(int64_t lhs, int64_t rhs) {
  int64_t result = 0;
  if (llvm::MulOverflow(lhs, rhs, result))
    throw BuildError("a size overflows 64 bits");
  return result;
}

BuildError tooIntricate() {
  return BuildError("a size is past the limit of " + Twine(kMaxSizeParts) +
                    " parts, nested " + Twine(kMaxSizeDepth) +
                    " deep; fix the inputs' shapes with --shape");
}

static void countParts(ArrayRef<Size> sizes, int64_t depth, int64_t &parts) {
  parts += std::ssize(sizes);
  if (parts > kMaxSizeParts || depth > kMaxSizeDepth)
    throw tooIntricate();
  for (Size size : sizes)
    if (size.getKind() != SizeKind::Symbol)
      countParts(size.getOperands(), depth + 1, parts);
}

int64_t partsOf(ArrayRef<Size> sizes) {
  int64_t parts = 0;
  countParts(sizes, 0, parts);
  return parts;
}

Size compose(SizeKind kind, int64_t value, ArrayRef<Size> operands) {
  SizeAllowance::spend(partsOf(operands));
  return Size::get(operands.front().getContext(), kind, value, {}, operands);
}

Term Term::operator*(const Term &other) const {
  Term result{checkedMul(coefficient, other.coefficient)};
  std::ranges::merge(atoms, other.atoms, std::back_inserter(result.atoms),
                     precedes);
  return result;
}

std::optional<Term> Term::dividedBy(const Term &divisor) const {
  if (divisor.coefficient == -1)
    return (*this * Term{-1}).dividedBy(divisor * Term{-1});
  if (coefficient % divisor.coefficient != 0 ||
      !std::ranges::includes(atoms, divisor.atoms, precedes))
    return std::nullopt;
  Term result{coefficient / divisor.coefficient};
  std::ranges::set_difference(atoms, divisor.atoms,
                              std::back_inserter(result.atoms), precedes);
  return result;
}

Term Term::commonDivisor(const Term &other) const {
  // The least integer has no magnitude in 64 bits.
  Term result{
      std::gcd(checkedMul(coefficient, -1), checkedMul(other.coefficient, -1))};
  std::ranges::set_intersection(atoms, other.atoms,
                                std::back_inserter(result.atoms), precedes);
  return result;
}

static Term asTerm(Size size) {
  if (size.getKind() == SizeKind::Product)
    return {size.getValue(), llvm::to_vector<2>(size.getOperands())};
  return {1, {size}};
}

SmallVector<Term> termsOf(Size size) {
  if (size.getKind() != SizeKind::Sum && size.getKind() != SizeKind::Constant)
    return {asTerm(size)};
  SmallVector<Term> terms;
  for (Size operand : size.getOperands())
    terms.push_back(asTerm(operand));
  if (size.getValue() != 0)
    terms.push_back({size.getValue()});
  return terms;
}

Size sumOf(MLIRContext *context, SmallVector<Term> terms) {
  // Sorting and hashing a term take as long as walking this many parts.
  constexpr int64_t kStepsForTerm = 32;
  SizeAllowance::spend(kStepsForTerm * (std::ssize(terms) + 1));
  llvm::stable_sort(terms, [](const Term &lhs, const Term &rhs) {
    if (lhs.atoms.size() != rhs.atoms.size())
      return lhs.atoms.size() > rhs.atoms.size();
    return std::ranges::lexicographical_compare(lhs.atoms, rhs.atoms, precedes);
  });
  int64_t constant = 0;
  Shape operands;
  for (auto *term = terms.begin(); term != terms.end();) {
    ArrayRef<Size> atoms = term->atoms;
    int64_t coefficient = 0;
    for (; term != terms.end() && atoms.equals(term->atoms); ++term)
      coefficient = checkedAdd(coefficient, term->coefficient);
    if (atoms.empty())
      constant = coefficient;
    else if (coefficient == 1 && atoms.size() == 1)
      operands.push_back(atoms.front());
    else if (coefficient != 0)
      operands.push_back(compose(SizeKind::Product, coefficient, atoms));
  }
  if (operands.empty())
    return constantSize(context, constant);
  if (operands.size() == 1 && constant == 0)
    return operands.front();
  return compose(SizeKind::Sum, constant, operands);
}

} // namespace raddle::graph
