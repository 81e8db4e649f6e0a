// The working form of a size, for the functions of Size.h alone.

#ifndef RADDLE_DIALECTS_GRAPH_POLYNOMIAL_H
#define RADDLE_DIALECTS_GRAPH_POLYNOMIAL_H

#include "dialects/graph/Size.h"

namespace raddle::graph {

/// A total order that does not depend on addresses.
bool precedes(Size lhs, Size rhs);

/// These throw `BuildError` on overflow.
int64_t checkedAdd(int64_t lhs, int64_t rhs);
int64_t checkedMul(int64_t lhs, int64_t rhs);

/// Bounds on a size as it would be printed, which every walk of it follows.
constexpr int64_t kMaxSizeParts = 1 << 16, kMaxSizeDepth = 256;
BuildError tooIntricate();
/// Throws `tooIntricate` past those bounds.
int64_t partsOf(ArrayRef<Size> sizes);
/// A size that has operands. It throws likewise.
Size compose(SizeKind kind, int64_t value, ArrayRef<Size> operands);

struct Term {
  int64_t coefficient = 1;
  /// Sorted, and repeated for powers.
  SmallVector<Size, 2> atoms;

  Term operator*(const Term &other) const;
  std::optional<Term> dividedBy(const Term &divisor) const;
  Term commonDivisor(const Term &other) const;
};

/// The terms of `size`, highest degree first. Zero has none.
SmallVector<Term> termsOf(Size size);
/// The normal form of a sum of any terms.
Size sumOf(MLIRContext *context, SmallVector<Term> terms);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_POLYNOMIAL_H
