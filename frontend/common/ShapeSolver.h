// Solves the equations and inequalities that a model puts on its sizes.

#ifndef RADDLE_FRONTEND_COMMON_SHAPESOLVER_H
#define RADDLE_FRONTEND_COMMON_SHAPESOLVER_H

#include "frontend/common/ShapeFacts.h"
#include "frontend/common/ShapeSymbols.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

namespace raddle::frontend {

/// Its methods are those of `ModelBuilder`, which applies the solution to the
/// IR. A symbol is eliminated only in favour of others, so the shapes of the
/// inputs enforce it; everything else that is assumed has a guard. What
/// was built before a symbol was bound never comes to mention it.
class ShapeSolver {
public:
  /// New guards take the location that `builder` has at the time.
  ShapeSolver(const ImplicitLocOpBuilder &builder, ShapeSymbols &symbols)
      : builder(builder), symbols(symbols) {}

  Size resolve(Size size);
  void requireEqual(Size lhs, Size rhs);
  /// An empty `message` stands for one that states the inequality.
  void requireNonNegative(Size size, StringRef message = "");
  std::optional<bool> decideNonNegative(Size size);

  ArrayRef<ShapeGuard> getGuards() const { return facts.getGuards(); }
  /// Whether, since the last call, a resolved size may have gone out of date.
  bool takeChange() { return std::exchange(hasChanged, false); }

private:
  Size resolveAtom(Size atom);
  bool holdsUnlessEmpty(Size size);
  void guard(Size size, StringRef message = "");
  void addRewrite(Size atom, Size value);

  // Ways to make `difference` resolve to 0, or to come closer to that.
  bool eliminateSymbol(Size difference);
  bool chooseExtremes(Size difference);
  bool fixRemainder(Size difference);
  bool eliminateAtom(Size difference, StringRef message);

  const ImplicitLocOpBuilder &builder;
  ShapeSymbols &symbols;
  ShapeFacts facts;
  /// From an atom to its value, which mentions no key.
  llvm::MapVector<Size, Size> rewrites;
  DenseMap<Size, Size> resolved;
  bool hasChanged = false;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_SHAPESOLVER_H
