// Arithmetic and reasoning on symbolic sizes. Every function returns the normal
// form; never call `SizeAttr::get` directly.

#ifndef RADDLE_DIALECTS_GRAPH_SIZE_H
#define RADDLE_DIALECTS_GRAPH_SIZE_H

#include "dialects/graph/Types.h"

#include "llvm/ADT/SetVector.h"

#include <stdexcept>

namespace mlir {
class AsmParser;
} // namespace mlir

namespace raddle::graph {

/// Thrown when an operation or a size cannot be built from what it was given.
/// A front end catches it and reports it at the model's node.
class BuildError : public std::runtime_error {
public:
  explicit BuildError(const Twine &message)
      : std::runtime_error(message.str()) {}
};

Size constantSize(MLIRContext *context, int64_t value);
Shape constantShape(MLIRContext *context, ArrayRef<int64_t> extents);
/// A symbol that may be any number from 0 up. `name` is a C identifier.
Size symbolSize(MLIRContext *context, const Twine &name);
/// A symbol that is known to lie in [0, extent).
Size indexSize(const Twine &name, Size extent);

/// These throw `BuildError` if a coefficient overflows 64 bits.
Size operator+(Size lhs, Size rhs);
Size operator-(Size lhs, Size rhs);
Size operator*(Size lhs, Size rhs);
Size operator+(Size lhs, int64_t rhs);
Size operator-(Size lhs, int64_t rhs);
Size operator*(Size lhs, int64_t rhs);
Size operator-(Size size);

/// The divisor must not be negative.
Size floorDiv(Size lhs, Size rhs);
Size floorDiv(Size lhs, int64_t rhs);
Size ceilDiv(Size lhs, Size rhs);
Size ceilDiv(Size lhs, int64_t rhs);
/// `lhs - rhs * floorDiv(lhs, rhs)`, so that quotient and remainder recombine.
Size mod(Size lhs, Size rhs);
Size mod(Size lhs, int64_t rhs);
Size minOf(Size lhs, Size rhs);
Size minOf(Size lhs, int64_t rhs);
Size maxOf(Size lhs, Size rhs);
Size maxOf(Size lhs, int64_t rhs);
Size product(MLIRContext *context, ArrayRef<Size> sizes);

/// The quotient, if `rhs` divides `lhs` whatever the symbols are.
std::optional<Size> exactDiv(Size lhs, Size rhs);
/// A common divisor of both sizes: the greatest, if each is a single product.
Size commonDivisor(Size lhs, Size rhs);

/// True only if it holds for all values of the symbols; false means unknown.
bool provablyNonNegative(Size size);
inline bool provablyAtMost(Size lhs, Size rhs) {
  return provablyNonNegative(rhs - lhs);
}

/// `size` as `slope * atom + offset`, where neither part mentions `atom`.
struct LinearForm {
  Size slope;
  Size offset;
};
std::optional<LinearForm> linearIn(Size size, Size atom);

/// Replaces each atom, innermost first, for which `replacement` is not null.
Size substitute(Size size, function_ref<Size(Size atom)> replacement);
/// Whether `part` occurs in `size`. The bound of a symbol does not count.
bool mentions(Size size, Size part);
/// The symbols in `size`, in a fixed order.
llvm::SmallSetVector<Size, 4> symbolsOf(Size size);
/// Throws `BuildError` on overflow.
int64_t evaluate(Size size, function_ref<int64_t(Size symbol)> valueOf);
/// Evaluates with `kExampleSizesAttr` of the module around `op`. A symbol that
/// it does not list is 0 if it is an index, such as a rank's coordinate, or 1.
int64_t evaluateExample(Size size, Operation *op);

/// The bare expression, as `SizeAttr::str` prints it. Null after an error.
Size parseSize(AsmParser &parser);
/// "[b, s, 64]"
std::string formatShape(ArrayRef<Size> shape);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_SIZE_H
