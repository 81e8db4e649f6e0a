// The graph dialect's class, attributes and tensor type.

#ifndef RADDLE_DIALECTS_GRAPH_TYPES_H
#define RADDLE_DIALECTS_GRAPH_TYPES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/Value.h"

#include <cstdint>
#include <optional>

namespace raddle {
using namespace mlir;
} // namespace raddle

namespace raddle::graph {

/// What the fields of a `SizeAttr` mean. Symbols, divisions, minima and maxima
/// are the *atoms* of the polynomial.
enum class SizeKind : uint8_t {
  Constant, ///< `value`.
  Symbol,   ///< `name`; an operand, if there is one, is an exclusive bound.
  FloorDiv, ///< Of two operands; 0 when the divisor is 0.
  Min,      ///< Of two operands.
  Max,      ///< Of two operands.
  Product,  ///< `value` times the operands, which are atoms.
  Sum,      ///< `value` plus the operands, which are products or atoms.
};

} // namespace raddle::graph

#include "dialects/graph/Dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/graph/Attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/graph/Types.h.inc"

namespace raddle::graph {

using Size = SizeAttr;
using Shape = SmallVector<Size, 4>;

/// On each argument and result of `@main`: its name in the model.
constexpr StringLiteral kNameAttr = "graph.name";
/// On the module: a dictionary from each symbol's name to a typical value.
constexpr StringLiteral kExampleSizesAttr = "graph.example_sizes";

inline TensorType typeOf(Value tensor) {
  return cast<TensorType>(tensor.getType());
}
inline ArrayRef<Size> shapeOf(Value tensor) {
  return typeOf(tensor).getShape();
}
inline Type elementTypeOf(Value tensor) {
  return typeOf(tensor).getElementType();
}

/// Whether a tensor may have elements of this type.
bool isElementType(Type type);

} // namespace raddle::graph

namespace raddle {
using graph::Shape;
using graph::Size;
} // namespace raddle

#endif // RADDLE_DIALECTS_GRAPH_TYPES_H
