// Arithmetic on the elements of tensors that depend on shapes alone.

#ifndef RADDLE_FRONTEND_ONNX_KNOWNNUMBER_H
#define RADDLE_FRONTEND_ONNX_KNOWNNUMBER_H

#include "dialects/graph/Ops.h"

namespace raddle::frontend {

/// `numerator / denominator`, or the constant float `real` if there is no
/// numerator. Integers have the denominator 1, and booleans are 0 or 1.
struct KnownNumber {
  Size numerator;
  int64_t denominator = 1;
  double real = 0;

  static KnownNumber of(TypedAttr value);
  /// Null if it may not be a whole number.
  Size asSize(MLIRContext *context) const;
  std::optional<double> asConstant() const;
};

/// These follow the graph operations on elements of `type`. They return nothing
/// where the result cannot be written exactly, and throw on overflow.
std::optional<KnownNumber> apply(graph::UnaryKind kind, KnownNumber input,
                                 Type type);
std::optional<KnownNumber> apply(graph::BinaryKind kind, KnownNumber lhs,
                                 KnownNumber rhs, Type type);
std::optional<KnownNumber> apply(graph::Predicate predicate, KnownNumber lhs,
                                 KnownNumber rhs, Type type);
std::optional<KnownNumber> choose(KnownNumber condition, KnownNumber onTrue,
                                  KnownNumber onFalse, Type type);
std::optional<KnownNumber> convert(KnownNumber input, Type from, Type to);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_KNOWNNUMBER_H
