// The symbols of a model: their names, their typical values and their meaning.

#ifndef RADDLE_FRONTEND_COMMON_SHAPESYMBOLS_H
#define RADDLE_FRONTEND_COMMON_SHAPESYMBOLS_H

#include "dialects/graph/Size.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringMap.h"

#include <string>

namespace raddle::frontend {

class ShapeSymbols {
public:
  explicit ShapeSymbols(MLIRContext *context) : context(context) {}

  /// The symbol that the model calls `name`, which may be any text.
  Size lookUp(StringRef name, int64_t example);
  /// A new symbol `k` for which `symbol` is `divisor * k + remainder`.
  Size quotientOf(Size symbol, int64_t divisor, int64_t remainder);
  /// A new symbol whose value the model reads from a tensor as it runs.
  Size createBound(const Twine &meaning, int64_t example);
  /// Notes that `extent` is what the user knows as `dimension`.
  void noteDimension(Size extent, const Twine &dimension);

  /// Whether `lhs` was made before `rhs`.
  bool isOlder(Size lhs, Size rhs) const;
  bool isBound(Size symbol) const { return entries.lookup(symbol).isBound; }
  /// The last symbol of `size` to be bound, or null if it has none.
  Size lastBoundIn(Size size) const;
  /// Whether the symbol is 0 only when a dimension is empty.
  bool countsElements(Size symbol) const;
  int64_t example(Size size) const;

  /// `size` in terms of input dimensions.
  std::string describe(Size size) const;
  /// The sentence for `size >= 0`: `reason`, if any, and the bound that it puts
  /// on an input's dimension, if it does not name that dimension itself.
  std::string describeNonNegative(Size size, StringRef reason) const;

private:
  struct Entry {
    unsigned age = 0;
    int64_t example = 1;
    bool countsElements = true;
    bool isBound = false;
    std::string meaning;
  };
  Size create(StringRef name, int64_t example);

  MLIRContext *context;
  llvm::StringMap<Size> byModelName;
  DenseMap<Size, Entry> entries;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_SHAPESYMBOLS_H
