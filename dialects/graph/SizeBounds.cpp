// Proves that a size is not negative, by replacing its atoms one at a time with
// the bounds at which it is smallest.

#include "dialects/graph/Polynomial.h"
#include "dialects/graph/SizeAllowance.h"

namespace raddle::graph {

static unsigned depthOf(Size size) {
  unsigned depth = 0;
  for (Size operand : size.getOperands())
    depth = std::max(depth, 1 + depthOf(operand));
  return depth;
}

namespace {
class Prover {
public:
  bool isNonNegative(Size size) {
    if (std::optional<int64_t> constant = size.asConstant())
      return *constant >= 0;
    int64_t parts = partsOf(size.getOperands());
    SizeAllowance::spend(parts);
    stepsLeft -= 1 + parts / kPartsInStep;
    if (stepsLeft < 0)
      return false;
    SmallVector<Term> terms = termsOf(size);
    if (llvm::all_of(terms, [&](const Term &t) { return isNonNegative(t); }))
      return true;

    // An atom's bounds mention only shallower ones, so the deepest goes first.
    Shape atoms;
    for (const Term &term : terms)
      for (Size atom : term.atoms)
        if (!atom.getOperands().empty() && !llvm::is_contained(atoms, atom))
          atoms.push_back(atom);
    llvm::stable_sort(
        atoms, [](Size lhs, Size rhs) { return depthOf(lhs) > depthOf(rhs); });
    for (Size atom : atoms) {
      SizeAllowance::spend(parts);
      std::optional<LinearForm> form = linearIn(size, atom);
      if (!form)
        continue;
      bool rises = isNonNegative(form->slope);
      if (!rises && !isNonNegative(-form->slope))
        continue;
      if (holdsAtBound(*form, atom, rises))
        return true;
      // The bounds of symbols lose nothing, so their order does not matter.
      if (atom.getKind() == SizeKind::Symbol)
        return false;
    }
    return false;
  }

private:
  bool isNonNegative(const Term &term) {
    return term.coefficient > 0 && llvm::all_of(term.atoms, [&](Size atom) {
             ArrayRef<Size> operands = atom.getOperands();
             switch (atom.getKind()) {
             case SizeKind::FloorDiv:
               return isNonNegative(operands[0]);
             case SizeKind::Min:
               return isNonNegative(operands[0]) && isNonNegative(operands[1]);
             case SizeKind::Max:
               return isNonNegative(operands[1]) || isNonNegative(operands[0]);
             default:
               return true;
             }
           });
  }

  /// Tries `atom`'s lower bounds if the size `rises` with it, or its upper
  /// ones.
  bool holdsAtBound(const LinearForm &form, Size atom, bool rises) {
    auto holdsAt = [&](Size bound) {
      return isNonNegative(form.slope * bound + form.offset);
    };
    ArrayRef<Size> operands = atom.getOperands();
    if (atom.getKind() == SizeKind::Symbol)
      return rises ? isNonNegative(form.offset) : holdsAt(operands[0] - 1);
    if (atom.getKind() != SizeKind::FloorDiv) {
      if (rises == (atom.getKind() == SizeKind::Min))
        return holdsAt(operands[0]) && holdsAt(operands[1]);
      return holdsAt(operands[0]) || holdsAt(operands[1]);
    }

    Size dividend = operands[0], divisor = operands[1];
    // A bound on divisor * atom.
    Size multiple = rises ? dividend - divisor + 1 : dividend;
    if (std::optional<Size> times = exactDiv(form.slope, divisor)) {
      if (isNonNegative(*times * multiple + form.offset))
        return true;
    } else if (divisor.asConstant()) {
      // The size is an integer, so it is enough that it exceeds -1.
      if (isNonNegative(form.slope * multiple + divisor * (form.offset + 1) -
                        1))
        return true;
    }
    return isNonNegative(dividend) &&
           (rises ? isNonNegative(form.offset) : holdsAt(dividend));
  }

  /// A step on a larger size takes longer, and so counts as several.
  static constexpr int64_t kPartsInStep = 128;
  int64_t stepsLeft = 256;
};
} // namespace

bool provablyNonNegative(Size size) {
  try {
    return Prover().isNonNegative(size);
  } catch (const BuildError &) {
    return false; // A bound overflowed.
  }
}

} // namespace raddle::graph
