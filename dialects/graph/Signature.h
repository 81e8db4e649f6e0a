// An operation's factors, from which its shapes, shardings and cost follow.

#ifndef RADDLE_DIALECTS_GRAPH_SIGNATURE_H
#define RADDLE_DIALECTS_GRAPH_SIGNATURE_H

#include "dialects/graph/Size.h"

#include "mlir/IR/TypeRange.h"
#include "mlir/IR/ValueRange.h"

namespace raddle::graph {

/// What splitting a factor over devices does.
enum class FactorKind : uint8_t {
  Parallel, ///< Each device computes its own part of the result.
  Summed,   ///< The result is a partial sum.
  Maxed,    ///< The result is a partial maximum.
  Whole,    ///< It cannot be split.
  Indexed,  ///< Devices give zero for indices they lack: a partial sum.
};

struct Factor {
  Size extent;
  FactorKind kind = FactorKind::Parallel;
  /// Whether the work is proportional to the extent.
  bool isCounted = true;
};

struct Signature {
  /// The factors of one dimension, major first. Only the first can be split.
  /// An extent of 1 may have none.
  using Dim = SmallVector<unsigned, 2>;
  using Dims = SmallVector<Dim, 4>;

  SmallVector<Factor> factors;
  SmallVector<Dims, 2> operands;
  Dims result;
  /// Sets of operands in which the operation is jointly linear: if just the
  /// operands of one set are partial sums, so is the result.
  SmallVector<SmallVector<unsigned, 2>, 2> linearIn;
  int64_t flopsPerPoint = 0;

  /// Binds a pattern such as "... m k, ...? k n -> ... m n" to the operands'
  /// shapes. "(g r)" is a dimension of two factors, and "...?" is the same
  /// dimensions as "..." or none. Letters are parallel unless they are listed.
  /// Returns nothing if the shapes do not fit.
  static std::optional<Signature> match(StringRef pattern, TypeRange operands,
                                        StringRef summed = "",
                                        StringRef whole = "",
                                        StringRef uncounted = "");
  /// A result with a parallel factor for each dimension, and no operands.
  static Signature parallelOver(ArrayRef<Size> shape);

  /// Adds a factor, and returns the dimension that consists of it.
  Dim addFactor(Size extent, FactorKind kind);
  Shape shapeOf(const Dims &dims, MLIRContext *context) const;
  Size flops(MLIRContext *context) const;
};

/// Checks that the shapes of `op` are those of its signature.
LogicalResult verifySignature(Operation *op);

LogicalResult inferFromPattern(StringRef pattern, ValueRange operands,
                               Type elementType,
                               std::optional<Location> location,
                               SmallVectorImpl<Type> &types);
bool differOnlyInSharding(TypeRange lhs, TypeRange rhs);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_SIGNATURE_H
