// What is known of a model's symbols: the guards, and what follows from them.

#ifndef RADDLE_FRONTEND_COMMON_SHAPEFACTS_H
#define RADDLE_FRONTEND_COMMON_SHAPEFACTS_H

#include "dialects/graph/Size.h"

#include "mlir/IR/Location.h"
#include "llvm/ADT/DenseMap.h"

#include <string>
#include <vector>

namespace raddle::frontend {

/// `size` with `replacement` in place of `atom`.
Size replaceAtom(Size size, Size atom, Size replacement);

struct ShapeGuard {
  Size nonNegative;
  std::string message;
  Location location;
};

class ShapeFacts {
public:
  /// Throws `BuildError` if the guard contradicts what is known.
  void add(ShapeGuard guard);
  /// Eliminates `symbol` from every guard, and throws if one then fails.
  void replaceSymbol(Size symbol, Size value);

  /// True only if `size >= 0` wherever the guards hold and the symbols in
  /// `positive` are at least 1.
  bool implies(Size size, ArrayRef<Size> positive = {}) const;
  bool refutes(Size size) const { return implies(-size - 1); }

  ArrayRef<ShapeGuard> getGuards() const { return guards; }

  struct Range {
    int64_t low = 0;
    std::optional<int64_t> high;
  };
  /// The range that `size >= 0` allows, if `size` is linear in its only symbol.
  static std::optional<Range> rangeWhereNonNegative(Size size);

private:
  bool followsFromRanges(Size size, ArrayRef<Size> positive) const;

  std::vector<ShapeGuard> guards;
  DenseMap<Size, Range> ranges;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_SHAPEFACTS_H
